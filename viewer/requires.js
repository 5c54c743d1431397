// The tree of what was required, loaded and initialized, as the report has it.

import { Lists, numberCell, table } from "#cells";
import { button, byId, element, fill, titled } from "#dom";
import { SECOND } from "#units";

/** @typedef {import("#header").Require} Require */

const FIRST_ROWS = 16;
// A row starts open when one of its children has this share of all the time. Smaller children wait for a click.
const OPEN_SHARE = 0.05;
const DEEPEST_INDENT = 16;

class RequireTree {
  lists = new Lists(() => this.draw());
  /** @type {Map<string, boolean>} by name, the rows that the reader has opened or closed */
  toggled = new Map();

  /** @param {import("#store").Store} store */
  constructor(store) {
    this.store = store;
  }

  /** @param {Require} row */
  #name = (row) => row.name ?? this.store.state.profile.where({ file: row.file });

  /**
   * @param {Require} row
   * @param {number} hidden how many of its children are not shown
   * @param {boolean} parent
   * @param {number} whole
   */
  #line(row, hidden, parent, whole) {
    const toggle = () => {
      this.toggled.set(this.#name(row), hidden > 0);
      this.draw();
    };
    const remarks = [row.kind !== "require" && row.kind, hidden > 0 && `${hidden} more inside`];
    const content = [
      element("span", "twist faint", parent && (hidden ? "▸" : "▾")),
      element("span", "code", this.#name(row)),
      element("span", "aside faint", remarks.filter(Boolean).join(" · ")),
    ];
    const name = parent
      ? button("name", this.#name(row), toggle, ...content)
      : element("div", "name", ...content);
    if (parent) name.setAttribute("aria-expanded", String(!hidden));
    name.style.paddingLeft = `${10 + 12 * Math.min(row.depth, DEEPEST_INDENT)}px`;
    const cells = [row.seconds, row.self_seconds].map((seconds) =>
      numberCell(seconds * SECOND, "nanoseconds", whole * SECOND),
    );
    return element("tr", "", ...cells, element("td", "", titled(name, row.file ?? "")));
  }

  draw() {
    const rows = this.store.state.profile.header.report.requires;
    const whole = rows.reduce((sum, row) => sum + (row.parent === null ? row.seconds : 0), 0);
    const [children, hidden] = [new Uint32Array(rows.length), new Uint32Array(rows.length)];
    /** @type {Set<number>} */
    const visible = new Set();
    rows.forEach(({ parent, seconds }, index) => {
      if (parent === null) return void visible.add(index);
      children[parent]++;
      if (!visible.has(parent)) return;
      if (this.toggled.get(this.#name(rows[parent])) ?? seconds >= OPEN_SHARE * whole) visible.add(index);
      else hidden[parent]++;
    });
    const first = Math.max(
      FIRST_ROWS,
      [...visible].findLastIndex((index) => rows[index].parent !== null) + 1,
    );
    const [shown, more] = this.lists.cut("requires", [...visible], first);
    const lines = shown.map((index) => this.#line(rows[index], hidden[index], children[index] > 0, whole));
    byId("requires-section").hidden = !rows.length;
    fill(byId("requires"), table(["Total", "Self"], "File", lines), more);
  }
}

/** @param {import("#store").Store} store */
export function mountRequires(store) {
  const tree = new RequireTree(store);
  store.on(["profile"], () => tree.draw());
}
