// The table of methods.

import { button, byId, element, fill, swatch, titled } from "#dom";
import { sumBy } from "#filter";
import { count, percent } from "#units";

/** @typedef {{ method: number, name: string, leaf: number, self: number, total: number }} Row */
/** @typedef {"name" | "leaf" | "self" | "total"} Column */

/** @type {Column[]} */
const COLUMNS = ["leaf", "self", "total", "name"];
const FIRST_ROWS = 20;
const MORE_ROWS = 200;

/**
 * @param {import("#store").State} state
 * @returns {Row[]}
 */
function measure({ profile: { stacks, methods }, weights }) {
  const leaf = sumBy(weights.self, stacks.method, methods.length);
  const self = sumBy(
    weights.self,
    stacks.site.map((site) => stacks.method[site]),
    methods.length,
  );
  return stacks
    .totalsBy(weights, (stack) => stacks.method[stack])
    .map(({ key, total }) => ({
      method: key,
      name: methods[key].name,
      leaf: leaf[key],
      self: self[key],
      total,
    }));
}

/**
 * A value with its share of the whole, which is also drawn as a bar.
 * @param {import("#store").Store} store
 * @param {number} value
 */
export function valueCell(store, value) {
  if (!value) return element("td", "value faint", "–");
  const share = percent(value, store.total);
  const cell = element(
    "td",
    "value",
    element("span", "", store.amount(value)),
    element("span", "faint", share),
  );
  cell.style.setProperty("--share", share);
  return cell;
}

export class MethodTable {
  /** @type {Row[]} */
  rows = [];
  /** @type {Column} */
  order = "self";
  reversed = false;
  limit = FIRST_ROWS;

  /** @param {import("#store").Store} store */
  constructor(store) {
    this.store = store;
    store.on(["weights"], () => {
      this.rows = measure(store.state);
      this.#sort();
    });
    store.on(["matches", "method", "folded"], () => this.#draw());
    for (const column of COLUMNS) {
      byId(`sort-${column}`).addEventListener("click", () => {
        this.reversed = this.order === column && !this.reversed;
        this.order = column;
        this.#sort();
      });
    }
    byId("more-methods").addEventListener("click", () => {
      this.limit += MORE_ROWS;
      this.#draw();
    });
    byId("methods").addEventListener("keydown", (event) => {
      const row = event.target instanceof Element ? event.target.closest("tr") : null;
      if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
      event.preventDefault();
      (event.key === "ArrowDown" ? row?.nextElementSibling : row?.previousElementSibling)
        ?.querySelector("button")
        ?.focus();
    });
  }

  #sort() {
    const { order, reversed } = this;
    if (order === "name") this.rows.sort((a, b) => (a.name < b.name ? -1 : 1));
    else this.rows.sort((a, b) => b[order] - a[order] || b.leaf - a.leaf || b.total - a.total);
    if (reversed) this.rows.reverse();
    const direction = (order === "name") === reversed ? "descending" : "ascending";
    for (const column of COLUMNS)
      byId(`sort-${column}`)
        .closest("th")
        ?.setAttribute("aria-sort", column === order ? direction : "none");
    this.#draw();
  }

  #draw() {
    const { profile, matches, folded } = this.store.state;
    const rows = this.rows.filter(
      ({ method }) =>
        (!matches || matches.methods[method]) && (!folded || profile.methods[method].owner === "application"),
    );
    fill(byId("methods"), ...rows.slice(0, this.limit).map((row, index) => this.#line(row, index)));
    fill(byId("method-count"), count(rows.length));
    byId("more-methods").hidden = rows.length <= this.limit;
  }

  /**
   * @param {Row} row
   * @param {number} index
   */
  #line({ method, name, leaf, self, total }, index) {
    const { store } = this;
    const code = store.state.profile.methods[method];
    const chosen = method === store.state.method;
    const choose = () => store.set({ method: chosen ? 0 : method });
    const where = element("span", "faint", store.state.profile.where(code));
    const link = button(
      "name",
      String(method),
      choose,
      swatch(`of-${code.owner}`),
      element("span", "code", name),
      where,
    );
    link.tabIndex = chosen || !index ? 0 : -1;
    const cells = [self, total, leaf].map((value) => valueCell(store, value));
    return element(
      "tr",
      chosen ? "chosen" : "",
      ...cells,
      element("td", "", titled(link, `${name}\n${code.file}`)),
    );
  }
}
