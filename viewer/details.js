// The panel beside the methods: the chosen method's lines, callers and callees, or else the total split up.

import { Lists, naming, table, valueCell } from "#cells";
import { button, byId, element, fill, swatch, titled } from "#dom";
import { listing } from "#listing";
import { labelId } from "#profile";
import { sumBy } from "#stacks";
import { measureFocus, measureLibraries } from "#sums";

/** @typedef {import("#store").Store} Store */
/** @typedef {{ key: number, total: number }} Part */
/** @typedef {{ content: import("#dom").Child[], choose?: () => void }} Entry */

const FIRST_ROWS = 8;
const MOST_KEYS = 8;

// On a narrow screen they lie below the table.
export function showDetails() {
  const { top, bottom } = byId("details").getBoundingClientRect();
  if (top > innerHeight * 0.6 || bottom < innerHeight * 0.25) byId("details").scrollIntoView();
}

/**
 * A place that a report names, as a button that opens its method if that was sampled.
 * @param {Store} store
 * @param {import("#header").Site} site
 * @param {string} remark
 */
export function siteLink(store, site, remark = "") {
  const { profile } = store.state;
  const method = profile.methodNamed.get(site.function ?? "");
  const color = method ? `of-${profile.methods[method].owner}` : undefined;
  const content = naming(
    site.function ?? "(no stack)",
    [profile.where(site), remark].filter(Boolean).join(" · "),
    color,
  );
  if (!method) return element("div", "name", ...content);
  const open = () => {
    store.reveal({ method });
    showDetails();
  };
  return button("name", `site ${method}`, open, ...content);
}

/** @param {Float64Array} sums */
function partsOf(sums) {
  /** @type {Part[]} */
  const parts = [];
  sums.forEach((total, key) => total && parts.push({ key, total }));
  return parts;
}

/** @type {(text: string, color?: string) => import("#dom").Child[]} */
const plain = (text, color) => [color && swatch(color), element("span", "", text)];

class Details {
  lists = new Lists(() => this.draw());

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
  }

  draw() {
    fill(byId("details"), ...(this.store.state.method ? this.#method() : this.#breakdown()));
  }

  /**
   * @param {string} title
   * @param {Part[]} parts
   * @param {(key: number) => Entry} describe
   * @param {number} [whole]
   */
  #list(title, parts, describe, whole) {
    const ranked = parts.sort((a, b) => b.total - a.total);
    const [shown, more] = this.lists.cut(title, ranked, FIRST_ROWS);
    const rows = shown.map(({ key, total }) => {
      const { content, choose } = describe(key);
      const name = choose
        ? button("name", title + key, choose, ...content)
        : element("div", "name", ...content);
      return element("tr", "", valueCell(this.store, total, whole), element("td", "", name));
    });
    return rows.length > 0 && element("section", "", table([""], title, rows), more);
  }

  #method() {
    const { store } = this;
    const { profile, weights, method } = store.state;
    const code = profile.methods[method];
    const focus = measureFocus(profile, weights, method);
    /** @type {(title: string, rows: import("#sums").FocusRow[], nobody: string, atLine: boolean) => import("#dom").Child} */
    const neighbours = (title, rows, nobody, atLine) =>
      this.#list(
        title,
        rows.map(({ frame, total }) => ({ key: frame, total })),
        (frame) => {
          if (!frame) return { content: [element("span", "faint", nobody)] };
          const place = atLine ? profile.placeOf(frame) : profile.codeAt(frame);
          return {
            content: naming(place.name, profile.where(place), `of-${place.owner}`),
            choose: () => store.reveal({ method: profile.frames.method[frame] }),
          };
        },
        focus.total,
      );
    const close = button("quiet", "close", () => store.set({ method: 0 }), "✕");
    const through = profile.header.method
      ? `, in a page of only the stacks through ${profile.header.method}`
      : "";
    const sum = focus.total
      ? `${store.share(focus.total)} of ${store.metric.title}${through}; ${store.amount(focus.self)} in its own code`
      : `It has no ${store.metric.title} under these filters.`;
    return [
      element("header", "", element("h2", "code", code.name), titled(close, "Close")),
      titled(element("p", "faint path", profile.where(code)), code.file || code.library),
      element("p", "sum", sum),
      !!code.file && focus.total > 0 && listing(store, focus, this.lists),
      neighbours("Called by", focus.callers, "(the thread's start)", true),
      neighbours("Calls", focus.callees, "(its own code)", false),
    ];
  }

  #byLabel() {
    const { store } = this;
    const { profile, values } = store.state;
    if (profile.tables.labels.key.length < 2) return [];
    /** @type {Map<string, Map<string, number>>} */
    const keys = new Map();
    const sets = sumBy(values, profile.tables[store.metric.table].labels, profile.tables.labels.key.length);
    for (const { key: set, total } of partsOf(sets)) {
      for (const [key, value] of profile.labels(set)) {
        const sums = keys.get(key) ?? new Map();
        keys.set(key, sums.set(value, (sums.get(value) ?? 0) + total));
      }
    }
    return [...keys].slice(0, MOST_KEYS).map(([key, sums]) => {
      const texts = [...sums.keys()];
      const parts = [...sums.values()].map((total, index) => ({ key: index, total }));
      return this.#list(`By ${key}`, parts, (index) => ({
        content: plain(texts[index]),
        choose: () => store.set({ label: labelId(key, texts[index]) }),
      }));
    });
  }

  #breakdown() {
    const { store } = this;
    const { profile, values, weights } = store.state;
    const { states, strings, libraries, owners } = profile.header;
    const events = profile.tables[store.metric.table];
    /** @type {(column: string, size: number) => Part[]} */
    const by = (column, size) => partsOf(sumBy(values, events[column], size));
    const [byState, byThread] = [by("state", states.length), by("thread", profile.threadIds)];
    const byClass = store.metric.states ? [] : by("name", strings.length).filter(({ key }) => key);
    return [
      element("header", "", element("h2", "", "Breakdown")),
      this.#list("By class", byClass, (key) => ({ content: plain(strings[key]) })),
      byState.length > 1 &&
        this.#list("By state", byState, (key) => ({ content: plain(states[key], states[key]) })),
      this.#list("By gem or library", partsOf(measureLibraries(profile, weights)), (key) => {
        const { name, kind } = libraries[key - 1] ?? { name: "(no stack)", kind: "ruby" };
        return { content: plain(name, `of-${owners.includes(kind) ? kind : "native"}`) };
      }),
      ...this.#byLabel(),
      byThread.length > 1 &&
        this.#list("By thread", byThread, (thread) => ({
          content: plain(profile.fullThreadName(thread)),
          choose: () => store.set({ thread, family: "" }),
        })),
    ];
  }
}

/** @param {Store} store */
export function mountDetails(store) {
  const details = new Details(store);
  store.on(["weights", "method"], () => details.draw());
  store.on(["method"], () => (byId("details").scrollTop = 0));
}
