// Before and after, as `rbsight diff` compares them.

import { Lists, naming, numberCell, table } from "#cells";
import { siteLink } from "#details";
import { byId, element, fill } from "#dom";
import { SECOND, amount, count, duration, percent } from "#units";

/** @typedef {import("#header").Change} Change */
/** @typedef {import("#header").Diff} Diff */

const FIRST_ROWS = 6;
const HEADINGS = ["Before", "After", "Change", "Noise"];

/**
 * @param {Diff} diff
 * @returns {[import("#units").Unit, number]} and what its numbers are multiplied by
 */
const unitOf = ({ unit, per_request: each }) =>
  unit === "seconds" ? ["nanoseconds", SECOND] : [unit === "bytes" ? "bytes" : each ? "mean" : "count", 1];

/** @param {Change} change */
const relative = ({ before, change }) =>
  before > 0 || !change ? `${change < 0 ? "−" : "+"}${percent(Math.abs(change), before, 0)}` : "new";

/**
 * @param {Diff} diff
 * @param {Change} change
 * @param {boolean} compared false when one side has no requests
 * @param {import("#dom").Child[]} content
 */
function row(diff, change, compared, ...content) {
  const [unit, scale] = unitOf(diff);
  const [before, after, difference, noise] = [
    change.before,
    change.after,
    compared ? change.change : 0,
    change.noise,
  ].map((value) => numberCell(value * scale, unit));
  if (compared && change.change > 0) difference.firstElementChild?.prepend("+");
  if (compared && change.change) difference.append(element("span", "", relative(change)));
  difference.classList.add(!change.significant ? "faint" : change.change > 0 ? "worse" : "better");
  return element("tr", "", before, after, difference, noise, element("td", "", ...content));
}

/** @param {import("#store").Store} store */
export function mountChange(store) {
  const draw = () => {
    const { diff, metrics } = store.state.profile.header;
    byId("change-section").hidden = !diff;
    if (!diff) return;
    const [unit, scale] = unitOf(diff);
    const [before, after] = [diff.before, diff.after].map((value) => amount(value * scale, unit));
    const title = metrics.find(({ name }) => name === diff.metric)?.title ?? "";
    const what = title[0].toUpperCase() + title.slice(1) + (diff.per_request ? " per request" : "");
    const noisy = diff.noise > Math.abs(diff.change) ? ", within the noise" : "";
    const [endpoints, moreEndpoints] = lists.cut("endpoints", diff.endpoints, FIRST_ROWS);
    const endpointRows = endpoints.map((endpoint) => {
      const { requests_before: earlier, requests_after: later, culprit } = endpoint;
      const [was, is] = [endpoint.seconds_before, endpoint.seconds_after].map((seconds) =>
        duration(seconds * SECOND),
      );
      const name = naming(
        endpoint.endpoint,
        `${count(earlier)} requests of ${was}, then ${count(later)} of ${is}`,
      );
      const cause = culprit && siteLink(store, culprit, "most of the growth");
      return row(diff, endpoint, earlier > 0 && later > 0, element("div", "name", ...name), cause);
    });
    const changed = diff.methods.filter((method) => method.change);
    const significant = changed.filter((method) => method.significant).length;
    const [methods, moreMethods] = lists.cut("methods", changed, Math.min(significant || 3, FIRST_ROWS));
    const methodRows = methods.map((method) => row(diff, method, true, siteLink(store, method)));
    fill(
      byId("change"),
      element("h3", "", `${what}: ${before} before, ${after} after (${relative(diff)}${noisy})`),
      !significant && element("p", "faint", "No method changed by more than the sampling noise."),
      endpointRows.length > 0 &&
        element("section", "", table(HEADINGS, "One request of", endpointRows), moreEndpoints),
      methodRows.length > 0 && element("section", "", table(HEADINGS, "Method", methodRows), moreMethods),
    );
  };
  const lists = new Lists(draw);
  store.on(["profile"], draw);
}
