// The panel beside the methods: the chosen method's lines, callers and callees, or else the total split up.

import { button, byId, element, fill, swatch, titled } from "#dom";
import { sumBy } from "#filter";
import { valueCell } from "#methods";

/** @typedef {import("#store").Store} Store */
/** @typedef {{ key: number, total: number }} Part */
/** @typedef {{ text: string, color?: string, choice?: Partial<import("#store").State> }} Entry */

const MOST_PARTS = 8;

/**
 * @param {Store} store
 * @param {string} title
 * @param {Part[]} parts
 * @param {(key: number) => Entry} describe
 */
function list(store, title, parts, describe) {
  const ranked = parts.filter(({ total }) => total > 0).sort((a, b) => b.total - a.total);
  const rows = ranked.slice(0, MOST_PARTS).map(({ key, total }) => {
    const { text, color, choice } = describe(key);
    const content = [color && swatch(color), element("span", "", text)];
    const name = choice
      ? button("name", title + key, () => store.set(choice), ...content)
      : element("div", "name", ...content);
    return element("tr", "", valueCell(store, total), element("td", "", titled(name, text)));
  });
  const rest = ranked.length - rows.length;
  const more = rest > 0 && element("p", "faint more", `and ${rest} more`);
  return (
    rows.length > 0 &&
    element(
      "section",
      "",
      element("h4", "", title),
      element("table", "", element("tbody", "", ...rows)),
      more,
    )
  );
}

/** @param {Float64Array} sums */
function partsOf(sums) {
  /** @type {Part[]} */
  const parts = [];
  sums.forEach((total, key) => total && parts.push({ key, total }));
  return parts;
}

/** @param {Store} store */
function methodPanel(store) {
  const { profile, weights, method } = store.state;
  const { stacks, methods } = profile;
  const code = methods[method];
  /** @param {(stack: number) => number} keyOf */
  const within = (keyOf) =>
    stacks.totalsBy(weights, (stack) => (stacks.method[stack] === method && keyOf(stack)) || -1);
  /** @param {number} stack */
  const caller = (stack) => stacks.method[stacks.parent[stack]];
  // Whoever yields to its blocks does not call the method, unless the blocks are all there is, as in a thread.
  const direct = within((stack) =>
    profile.codeAt(stacks.frame[stack]).name === code.name ? caller(stack) : 0,
  );
  const callees = stacks.totalsBy(weights, (stack) => (caller(stack) === method ? stacks.method[stack] : -1));
  /** @type {(key: number) => Entry} */
  const asMethod = (key) => ({
    text: methods[key].name,
    color: `of-${methods[key].owner}`,
    choice: { method: key },
  });
  /** @type {(frame: number) => Entry} */
  const asLine = (frame) => ({
    text: profile.where({ ...profile.codeAt(frame), line: profile.tables.frames.line[frame] }),
  });
  return [
    element(
      "header",
      "",
      element("h2", "code", code.name),
      titled(
        button("quiet", "close", () => store.set({ method: 0 }), "✕"),
        "Close",
      ),
    ),
    element("p", "faint path", code.file || code.library),
    list(
      store,
      "Lines",
      within((stack) => (profile.codeAt(stacks.frame[stack]).file ? stacks.frame[stack] : 0)),
      asLine,
    ),
    list(store, "Called by", direct.length ? direct : within(caller), asMethod),
    list(store, "Calls", callees, asMethod),
  ];
}

/**
 * Self values by gem. What Ruby and native code do counts for whoever called them.
 * @param {Store} store
 */
function byLibrary(store) {
  const { profile, weights } = store.state;
  const { frame, count } = profile.stacks;
  const answering = profile.stacks.nearestKept((stack) =>
    ["application", "gem"].includes(profile.codeAt(frame[stack]).owner),
  );
  /** @type {Map<string, { key: number, total: number }>} */
  const sums = new Map();
  for (const { key, total } of partsOf(sumBy(weights.self, answering, count))) {
    const { gem, owner } = profile.codeAt(frame[key]);
    const sum = sums.get(owner + gem) ?? { key, total: 0 };
    sum.total += total;
    sums.set(owner + gem, sum);
  }
  return list(store, "By code", [...sums.values()], (stack) => {
    const { gem, owner } = profile.codeAt(frame[stack]);
    return { text: gem || (stack ? owner : "other"), color: `of-${owner}` };
  });
}

/** @param {Store} store */
function byLabel(store) {
  const { profile, values } = store.state;
  /** @type {Map<string, Map<string, number>>} */
  const keys = new Map();
  const sets = sumBy(values, profile.tables[store.metric.name].labels, profile.tables.labels.key.length);
  for (const { key: set, total } of partsOf(sets)) {
    for (const [key, value] of profile.labels(set)) {
      const sums = keys.get(key) ?? new Map();
      keys.set(key, sums.set(value, (sums.get(value) ?? 0) + total));
    }
  }
  return [...keys].slice(0, MOST_PARTS).map(([key, sums]) => {
    const texts = [...sums.keys()];
    const parts = [...sums.values()].map((total, index) => ({ key: index, total }));
    return list(store, `By ${key}`, parts, (index) => ({
      text: texts[index],
      choice: { label: JSON.stringify([key, texts[index]]) },
    }));
  });
}

/** @param {Store} store */
function breakdownPanel(store) {
  const { profile, values } = store.state;
  const { states, strings, threads } = profile.header;
  const table = profile.tables[store.metric.name];
  /** @type {(column: string, size: number) => Part[]} */
  const by = (column, size) => partsOf(sumBy(values, table[column], size));
  const [byState, byThread] = [by("state", states.length), by("thread", (threads.at(-1)?.id ?? 0) + 1)];
  const byClass = by("name", strings.length).filter(({ key }) => key);
  return [
    element("header", "", element("h2", "", "Breakdown")),
    list(store, "By class", byClass, (key) => ({ text: strings[key] })),
    byState.length > 1 &&
      list(store, "By state", byState, (key) => ({ text: states[key], color: states[key] })),
    byLibrary(store),
    ...byLabel(store),
    byThread.length > 1 &&
      list(store, "By thread", byThread, (thread) => ({
        text: profile.threadName(thread),
        choice: { thread, family: "" },
      })),
  ];
}

/** @param {Store} store */
export function mountDetails(store) {
  store.on(["weights", "method"], () =>
    fill(byId("details"), ...(store.state.method ? methodPanel : breakdownPanel)(store)),
  );
}
