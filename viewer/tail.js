// What the slowest requests do that the median ones don't, as `report --tail` says it.

import { Lists, numberCell, table } from "#cells";
import { siteLink } from "#details";
import { byId, element, fill, swatch } from "#dom";
import { endpointsOf } from "#traffic";
import { SECOND, amount, count, duration } from "#units";

/** @typedef {import("#store").Store} Store */

const FIRST_ENDPOINTS = 2;
// A state is listed when it explains this much of the difference.
const NOTABLE = 0.1;
/** @type {Record<string, string>} */
const ROLES = { caller: "spread over what it calls", holder: "holds what the request waits for" };

/**
 * @param {import("#header").Contrast} contrast
 * @param {import("#dom").Child[]} content
 */
const row = ({ slow_seconds: slow, median_seconds: median }, ...content) =>
  element(
    "tr",
    "",
    ...[slow - median, slow, median].map((seconds) => numberCell(seconds * SECOND, "nanoseconds")),
    element("td", "", ...content),
  );

/**
 * @param {Store} store
 * @param {import("#header").Report["tail"][number]} tail
 */
function describe(store, tail) {
  const excess = tail.slow_seconds - tail.median_seconds;
  const [slow, median] = [tail.slow_seconds, tail.median_seconds].map((seconds) =>
    duration(seconds * SECOND),
  );
  const { statements, strings } = store.state.profile.header;
  const rows = [
    ...tail.methods.map((method) => row(method, siteLink(store, method, ROLES[method.role] ?? method.state))),
    ...tail.statements.map((statement) => {
      const brief = statements.find(({ text }) => strings[text] === statement.text)?.brief ?? "";
      const runs = `${amount(statement.slow_count, "mean")} runs against ${amount(statement.median_count, "mean")}`;
      return row(statement, element("p", "code statement", brief), siteLink(store, statement, runs));
    }),
    ...Object.entries(tail.states)
      .filter(([, state]) => state.slow_seconds - state.median_seconds > NOTABLE * excess)
      .map(([name, state]) =>
        row(state, element("div", "name", swatch(name), `All methods, in the state ${name}`)),
      ),
  ];
  const sentence = `: the slowest 5% of ${count(tail.requests)} requests take ${slow}, and the middle half ${median}`;
  return element(
    "section",
    "",
    element("p", "", element("b", "", tail.endpoint), sentence),
    rows.length > 0 && table(["Extra", "Slow", "Middle"], "Spent in", rows),
    !tail.methods.length &&
      !tail.statements.length &&
      element("p", "faint", "No method or statement stands out."),
  );
}

/** @param {Store} store */
export function mountTail(store) {
  const draw = () => {
    const { profile, label } = store.state;
    const { tail } = profile.header.report;
    const name = profile.once(endpointsOf).find((endpoint) => endpoint.label === label)?.name;
    const [shown, more] = lists.cut(
      "tails",
      tail.filter(({ endpoint }) => !name || endpoint === name),
      FIRST_ENDPOINTS,
    );
    const none = name && !shown.length && element("p", "faint", `${name} has too few requests for a tail.`);
    byId("tail-section").hidden = !tail.length;
    fill(byId("tail"), ...shown.map((endpoint) => describe(store, endpoint)), none, more);
  };
  const lists = new Lists(draw);
  store.on(["profile", "label"], draw);
}
