// The top of the page: what was recorded, what stands out, and what to keep in mind.

import { button, byId, element, fill, swatch, titled } from "#dom";
import { shortTitle } from "#profile";
import { UNFILTERED } from "#store";
import { count, duration, percent } from "#units";

/** @type {Record<string, [string, string]>} The title and the colour of each kind of finding. */
const KINDS = {
  gvl_contention: ["GVL contention", "gvl"],
  lock_contention: ["Lock contention", "lock"],
  deadlock: ["Deadlock", "gvl"],
  repeated_waits: ["Repeated waits", "io"],
  repeated_queries: ["Repeated queries", "io"],
  gc_pressure: ["GC pressure", "gc"],
  heap_growth: ["Heap growth", "gc"],
};

/** @param {import("#profile").Profile} profile */
function showFacts({ header, tables }) {
  const { report, processes, threads } = header;
  /** @param {string} metric */
  const sum = (metric) => tables[metric]?.value.reduce((a, b) => a + b, 0) ?? 0;
  const span = header.to - header.from;
  const facts = [
    span > 0 && ["Duration", duration(span)],
    processes.length > 1 && ["Processes", count(processes.length)],
    threads.length > 0 && ["Threads", count(threads.length)],
    span > 0 && ["CPU", percent(sum("cpu"), span, 0)],
    sum("gc") > 0 && ["GC", duration(sum("gc"))],
    report.samples > 0 && ["Samples", count(report.samples)],
    report.lost_samples > 0 && ["Lost", count(report.lost_samples)],
  ];
  fill(
    byId("facts"),
    ...facts.map(
      (fact) => fact && element("div", "", element("dt", "", fact[0]), element("dd", "", fact[1])),
    ),
  );
  const title = shortTitle(processes[0]) || "Profile";
  const started =
    header.epoch && new Date(header.epoch).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  document.title = `${title} · rbsight`;
  fill(titled(byId("title"), title), title);
  fill(
    byId("subtitle"),
    ["rbsight", processes[0]?.ruby && `Ruby ${processes[0].ruby}`, started].filter(Boolean).join(" · "),
  );
}

/**
 * @param {import("#store").Store} store
 * @param {import("#profile").Finding} finding
 */
function showCulprit(store, { metric, culprit }) {
  const { profile } = store.state;
  const name = culprit?.function ?? "";
  const known = profile.header.metrics.some((candidate) => candidate.name === metric);
  store.set({
    ...UNFILTERED,
    metric: known ? metric : store.state.metric,
    search: name,
    method: profile.methodNamed.get(name) ?? 0,
  });
  byId("flame-section").scrollIntoView();
  byId("flame").focus({ preventScroll: true });
}

/** @param {string} text with commands between backticks */
const withCode = (text) =>
  text.split("`").map((part, index) => (index % 2 ? element("code", "code", part) : part));

/**
 * @param {import("#store").Store} store
 * @param {import("#profile").Finding} finding
 * @param {number} index
 */
function findingCard(store, finding, index) {
  const [title, color] = KINDS[finding.kind] ?? [finding.kind.replaceAll("_", " "), "unknown"];
  const { culprit } = finding;
  return element(
    "li",
    "card finding",
    element(
      "div",
      "",
      element("p", "kind", swatch(color), title),
      element("h3", "", finding.message),
      ...finding.evidence.map((line) => element("p", "faint", line)),
      finding.suggestion && element("p", "", element("b", "", "Try: "), ...withCode(finding.suggestion)),
    ),
    culprit?.function &&
      button(
        "culprit",
        `finding ${index}`,
        () => showCulprit(store, finding),
        element("b", "code", culprit.function),
        element("span", "code faint", store.state.profile.where(culprit)),
        element("span", "link", "Show in the flame graph"),
      ),
  );
}

/** @param {import("#store").Store} store */
export function mountOverview(store) {
  store.on(["profile"], () => {
    const { profile } = store.state;
    const { findings, notes, why_empty: emptiness } = profile.header.report;
    showFacts(profile);
    fill(byId("findings"), ...findings.map((finding, index) => findingCard(store, finding, index)));
    byId("no-findings").hidden = findings.length > 0;

    fill(byId("notes"), ...[...emptiness, ...notes].map((note) => element("li", "", note)));
  });
}
