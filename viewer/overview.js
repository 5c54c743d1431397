// The top of the page: what was recorded, what stands out, and what to keep in mind.

import { Lists } from "#cells";
import { button, byId, element, fill, swatch, titled } from "#dom";
import { UNFILTERED } from "#filter";
import { shortTitle } from "#profile";
import { endpointsOf } from "#traffic";
import { SECOND, count, duration, percent } from "#units";

/** @typedef {import("#header").Finding} Finding */
/** @typedef {import("#store").Store} Store */

const FIRST_FINDINGS = 3;

/** @param {Finding} finding */
function headingOf({ kind, metric }) {
  const words = kind.replaceAll("_", " ").replace(/\b(gvl|gc|cpu|jit)\b/, (word) => word.toUpperCase());
  const color = /^gvl/.test(metric)
    ? "gvl"
    : /lock/.test(kind)
      ? "lock"
      : ({ cpu: "ruby", wall: "io", waits: "io" }[metric] ?? "gc");
  return element("span", "kind", swatch(color), words[0].toUpperCase() + words.slice(1));
}

/**
 * How much of the page's time some process was recorded in.
 * @param {import("#profile").Profile} profile
 */
function recordedTime({ header, tables: { coverage } }) {
  const stretches = Array.from(coverage.start, (start, row) => [start, start + coverage.duration[row]]);
  let gaps = 0;
  let reach = Infinity;
  for (const [index, [from, to]] of stretches.sort((a, b) => a[0] - b[0]).entries()) {
    gaps += Math.max(from - reach, 0);
    reach = index ? Math.max(reach, to) : to;
  }
  return header.to - header.from - gaps;
}

/** @param {import("#profile").Profile} profile */
function titleOf(profile) {
  const { title, processes } = profile.header;
  const endpoints = profile.once(endpointsOf);
  if (!title) return shortTitle(processes[0]) || "Profile";
  return endpoints.length === 1 ? `${endpoints[0].name} · ${title}` : title;
}

/** @param {import("#profile").Profile} profile */
function showFacts(profile) {
  const { header, clock } = profile;
  const { report, processes, threads } = header;
  const span = header.to - header.from;
  const recorded = recordedTime(profile);
  const facts = [
    span > 0 && ["Duration", duration(span)],
    recorded < span && ["Recorded", duration(recorded)],
    processes.length > 1 && ["Processes", count(processes.length)],
    threads.length > 0 && ["Threads", count(threads.length)],
    span > 0 && ["CPU", percent(report.cpu_seconds * SECOND, recorded, 0)],
    report.gc.cpu_seconds > 0 && ["CPU in GC", duration(report.gc.cpu_seconds * SECOND)],
    report.samples > 0 && ["Samples", count(report.samples)],
    report.lost_samples > 0 && ["Lost", count(report.lost_samples)],
  ];
  fill(
    byId("facts"),
    ...facts.map(
      (fact) => fact && element("div", "", element("dt", "", fact[0]), element("dd", "", fact[1])),
    ),
  );
  const title = titleOf(profile);
  const kept = [...header.filters, ...(header.method ? [`stacks through ${header.method}`] : [])];
  const subtitle = [
    "rbsight",
    processes[0]?.ruby && `Ruby ${processes[0].ruby}`,
    header.zones.length > 0 && clock.stamp(header.from),
    !!header.sources?.length &&
      `with source from ${header.sources.length === 1 ? "one file" : `${count(header.sources.length)} files`}`,
    kept.length > 0 && `only ${kept.join(", ")}`,
  ];
  document.title = `${title} · rbsight`;
  fill(titled(byId("title"), title), title);
  titled(byId("subtitle"), header.sources?.map(({ file }) => header.strings[file]).join("\n") ?? "");
  fill(byId("subtitle"), subtitle.filter(Boolean).join(" · "));
}

/**
 * @param {Store} store
 * @param {Finding} finding
 */
function showCulprit(store, { metric, culprit }) {
  const { profile } = store.state;
  const name = culprit?.function ?? "";
  store.reveal({
    ...UNFILTERED,
    metric: profile.hasMetric(metric) ? metric : store.state.metric,
    search: name,
    method: profile.methodNamed.get(name) ?? 0,
  });
  byId("flame-section").scrollIntoView();
  byId("flame").focus({ preventScroll: true });
}

/** @param {string} text with commands between backticks */
const withCode = (text) =>
  text.split("`").map((part, index) => (index % 2 ? element("code", "code", part) : part));

class Findings {
  lists = new Lists(() => this.draw());
  /** @type {Set<number>} the places of those whose evidence is shown */
  opened = new Set([0]);

  /**
   * @param {Store} store
   * @param {import("#feed").Feed} feed
   */
  constructor(store, feed) {
    this.store = store;
    this.feed = feed;
  }

  /** @param {string} since */
  #comparison(since) {
    const { header, clock } = this.store.state.profile;
    const [from, to] = [header.from, header.to].map(clock.epochSeconds);
    const compare = () => this.feed.showDetail(Math.floor(from), Math.ceil(to), Date.parse(since) / 1000);
    return element("p", "", button("", since, compare, "Compare before and after"));
  }

  /**
   * @param {Finding} finding
   * @param {number} index
   */
  #card(finding, index) {
    const { store } = this;
    const { culprit } = finding;
    const story = element(
      "details",
      "",
      element("summary", "", headingOf(finding), element("h3", "", finding.message)),
      ...finding.evidence.map((line) => element("p", "faint evidence", line)),
      finding.suggestion && element("p", "", element("b", "", "Try: "), ...withCode(finding.suggestion)),
      this.feed.served && finding.since && this.#comparison(finding.since),
    );
    story.open = this.opened.has(index);
    story.addEventListener("toggle", () => (story.open ? this.opened.add(index) : this.opened.delete(index)));
    return element(
      "li",
      "card finding",
      story,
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

  draw() {
    const { findings, notes, why_empty: emptiness } = this.store.state.profile.header.report;
    const [shown, more] = this.lists.cut("findings", findings, FIRST_FINDINGS);
    fill(
      byId("findings"),
      ...shown.map((finding, index) => this.#card(finding, index)),
      more && element("li", "", more),
    );
    byId("no-findings").hidden = findings.length > 0 || !!this.store.state.profile.header.diff;
    fill(
      byId("notes"),
      ...[...(this.store.total ? [] : emptiness), ...notes].map((note) =>
        element("li", "", ...withCode(note)),
      ),
    );
  }
}

/**
 * @param {Store} store
 * @param {import("#feed").Feed} feed
 */
export function mountOverview(store, feed) {
  const findings = new Findings(store, feed);
  store.on(["profile"], () => {
    showFacts(store.state.profile);
    findings.draw();
  });
}
