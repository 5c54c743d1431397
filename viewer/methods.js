// The table of methods.

import { Lists, naming, valueCell } from "#cells";
import { showDetails } from "#details";
import { button, byId, element, fill, titled } from "#dom";
import { measureMethods } from "#sums";
import { count } from "#units";

/** @typedef {import("#sums").MethodRow} Row */
/** @typedef {"name" | "leaf" | "self" | "total"} Column */

/** @type {Column[]} */
const COLUMNS = ["leaf", "self", "total", "name"];
const FIRST_ROWS = 15;

export class MethodTable {
  /** @type {Row[]} */
  rows = [];
  /** @type {Column} */
  order = "self";
  reversed = false;
  lists = new Lists(() => this.#draw());

  /** @param {import("#store").Store} store */
  constructor(store) {
    this.store = store;
    store.on(["weights"], () => {
      this.rows = measureMethods(store.state.profile, store.state.weights);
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
    const { store } = this;
    const { profile, matches } = store.state;
    const folded = store.state.folded && this.rows.some(({ frame }) => profile.frames.application[frame]);
    const rows = this.rows.filter(({ method, frame }) =>
      matches ? matches.methods[method] : !folded || profile.frames.application[frame],
    );
    const [shown, more] = this.lists.cut("methods", rows, FIRST_ROWS);
    fill(byId("methods"), ...shown.map((row, index) => this.#line(row, index)));
    fill(byId("more-methods"), more);
    const others = !matches && this.rows.length - rows.length;
    const unfold = () => store.set({ folded: false });
    fill(
      byId("method-count"),
      count(rows.length),
      !!others && " in the application",
      !!others && button("quiet link", "unfold", unfold, `Add ${count(others)} of gems and Ruby`),
    );
  }

  /**
   * @param {Row} row
   * @param {number} index
   */
  #line({ method, name, frame, leaf, self, total }, index) {
    const { store } = this;
    const code = store.state.profile.placeOf(frame);
    const chosen = method === store.state.method;
    const link = element(
      "button",
      "name",
      ...naming(name, store.state.profile.where(code), `of-${code.owner}`),
    );
    link.dataset.key = name;
    link.tabIndex = chosen || !index ? 0 : -1;
    const cells = [self, total, leaf].map((value) => valueCell(store, value));
    const row = element("tr", chosen ? "chosen" : "", ...cells, element("td", "", titled(link, code.file)));
    row.addEventListener("click", () => {
      store.reveal({ method: chosen ? 0 : method });
      if (!chosen) showDetails();
    });
    return row;
  }
}
