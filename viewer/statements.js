// SQL, Redis commands, HTTP calls and templates, by their text and call site.

import { Lists, numberCell, table } from "#cells";
import { siteLink } from "#details";
import { button, byId, element, fill, pressed } from "#dom";
import { FILTERS } from "#store";
import { measureStatements } from "#traffic";
import { count, duration } from "#units";

/** @typedef {import("#store").Store} Store */
/** @typedef {ReturnType<typeof measureStatements>[number]} Row */

const FIRST_ROWS = 8;
/** @type {Record<string, string>} */
const KINDS = { query: "SQL", redis: "Redis", http: "HTTP", view: "Templates" };

class Statements {
  lists = new Lists(() => this.draw());
  /** @type {Row[]} */
  rows = [];
  kind = "";
  /** @type {Set<string>} the texts that are shown whole */
  opened = new Set();

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
  }

  /**
   * @param {Row} row
   * @param {number} whole
   */
  #line({ statement, id, total, count: runs, longest }, whole) {
    const { profile } = this.store.state;
    const text = profile.header.strings[statement.text];
    const open = this.opened.has(text);
    const toggle = () => {
      if (!this.opened.delete(text)) this.opened.add(text);
      this.draw();
    };
    const shown = (statement.example ? "such as " : "") + (open ? text : statement.brief);
    const cut =
      text && text !== statement.brief && button("quiet link", `text ${id}`, toggle, open ? "less" : "whole");
    const site = {
      ...profile.placeOf(statement.frame),
      function: profile.methods[profile.frames.method[statement.frame]].name,
    };
    return element(
      "tr",
      "",
      numberCell(total, "nanoseconds", whole),
      numberCell(runs, "count"),
      numberCell(runs && total / runs, "nanoseconds"),
      numberCell(longest, "nanoseconds"),
      element(
        "td",
        "",
        element("p", "statement", element("span", "code", shown), cut),
        siteLink(this.store, site),
      ),
    );
  }

  draw() {
    const { statements } = this.store.state.profile.header;
    const kinds = Object.keys(KINDS).filter((kind) =>
      statements.some((statement) => statement.kind === kind),
    );
    if (!kinds.includes(this.kind)) this.kind = kinds[0];
    byId("statements-section").hidden = !kinds.length;
    const tabs = kinds.map((kind) => {
      const choose = () => {
        this.kind = kind;
        this.draw();
      };
      return pressed(button("", kind, choose, KINDS[kind]), kind === this.kind);
    });
    const rows = this.rows.filter(({ statement }) => statement.kind === this.kind);
    const whole = rows.reduce((sum, row) => sum + row.total, 0);
    const runs = rows.reduce((sum, row) => sum + row.count, 0);
    const sum =
      this.kind === "view"
        ? "Each with all that it renders and calls"
        : `${count(runs)} in ${duration(whole)}`;
    fill(byId("statement-kinds"), ...tabs, element("span", "faint", sum));
    const [shown, more] = this.lists.cut(this.kind, rows, FIRST_ROWS);
    const lines = shown.map((row) => this.#line(row, whole));
    fill(byId("statements"), table(["Total", "Count", "Mean", "Longest"], "Statement", lines), more);
  }
}

/** @param {Store} store */
export function mountStatements(store) {
  const statements = new Statements(store);
  store.on(FILTERS, () => {
    statements.rows = measureStatements(store.state);
    statements.draw();
  });
}
