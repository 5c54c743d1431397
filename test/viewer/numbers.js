// numbers.js RECORDING...: holds every number of the page's tables, details and breakdown equal to `report -f json`,
// under several filters that it sets as a reader would. Prints how many it compared, and fails on any difference.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { amount } from "#units";
import { launch, openTab } from "./browser.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {{ name: string, where: string, line: string, values: number[], texts: string[] }} Row */
/** @typedef {[string, ...number[]]} Expected a name and its numbers */
/** @typedef {{ metric: string, options: string[], set?: (page: Page) => Promise<unknown> }} Case */

const RBSIGHT = fileURLToPath(new URL("../../build/rbsight", import.meta.url));
const inputs = process.argv.slice(2);
const FOCUSED = 2; // methods by self, and as many by total, whose details are compared in each case
let compared = 0;

/** @type {(...options: string[]) => any} */
const report = (...options) =>
  JSON.parse(
    execFileSync(RBSIGHT, ["report", ...inputs, "-f", "json", "--top", "1000000", ...options], {
      maxBuffer: 1 << 30,
    }).toString(),
  );

/**
 * All rows under a selector, after opening its lists.
 * @param {Page} page
 * @param {string} selector
 * @param {string} heading of the table, if there are several
 * @returns {Promise<Row[]>}
 */
const rowsOf = (page, selector, heading = "") =>
  page.evaluate(
    ([root, title]) => {
      /** @type {() => HTMLElement | null} */
      const more = () => document.querySelector(`${root} .more`);
      while (more()) more()?.click();
      const tables = [...document.querySelectorAll(`${root} table`)];
      const table = tables.find((node) => !title || node.querySelector("th.text")?.textContent === title);
      return [...(table?.querySelectorAll("tbody tr") ?? [])].map((row) => {
        const cells = [...row.querySelectorAll("[data-value]")];
        return {
          name: (row.querySelector(".name .code") ?? row.querySelector(".name"))?.textContent ?? "",
          where: row.querySelector(".where")?.textContent ?? "",
          line: row.querySelector(".line > span")?.textContent ?? "",
          values: cells.map((cell) => Number(cell.getAttribute("data-value"))),
          texts: cells.map((cell) => cell.firstElementChild?.textContent ?? ""),
        };
      });
    },
    [selector, heading],
  );

/**
 * @param {string} what
 * @param {Expected[]} shown
 * @param {Expected[]} expected
 * @param {(value: number) => number} slack
 */
function compare(what, shown, expected, slack) {
  const [ours, theirs] = [shown, expected].map((rows) =>
    rows
      .filter(([, ...values]) => values.some((value) => value > slack(0)))
      .sort((a, b) => (a[0] < b[0] ? -1 : a[0] > b[0] ? 1 : b[1] - a[1])),
  );
  assert.deepEqual(
    ours.map(([name]) => name),
    theirs.map(([name]) => name),
    what,
  );
  theirs.forEach(([name, ...values], row) =>
    values.forEach((value, column) => {
      const own = Number(ours[row][column + 1]);
      assert.ok(
        Math.abs(own - value) <= slack(value) + 1e-9 * value,
        `${what}: ${name}, column ${column + 1}: ${own} for ${value}`,
      );
      compared++;
    }),
  );
}

/** @type {(rows: Row[], nameOf?: (row: Row) => string) => Expected[]} */
const named = (rows, nameOf = (row) => row.name) => rows.map((row) => [nameOf(row), ...row.values]);
/** @type {(row: Row) => string} */
const withLine = (row) => `${row.name} ${/:(\d+)$/.exec(row.where)?.[1] ?? null}`;

class Check {
  /**
   * @param {Page} page
   * @param {Case} filters
   */
  constructor(page, { metric, options }) {
    this.page = page;
    this.metric = metric;
    this.options = ["--metric", metric, ...options];
    this.report = report(...this.options);
    this.scale = this.report.unit === "seconds" ? 1e9 : 1;
    this.cut = options.includes("--from");
  }

  /**
   * The page knows each event's start to a microsecond, which shows only where a range cuts events.
   * @param {string} what
   * @param {Expected[]} shown
   * @param {Expected[]} expected
   */
  same(what, shown, expected) {
    const slack = (/** @type {number} */ value) =>
      !this.cut ? 0.5 : this.scale > 1 && !value ? 1000 : value > 1000 ? 5e4 + value * 1e-3 : 0.5;
    compare(`${what} with ${this.options.join(" ")}`, shown, expected, slack);
  }

  async table() {
    const { page, scale } = this;
    const total = Number(await page.getAttribute("#total", "data-value"));
    assert.ok(total > 0, `nothing with ${this.options.join(" ")}`);
    this.same("total", [["", total]], [["", this.report.total * scale]]);
    const rows = await rowsOf(page, "#methods-section");
    const unit = scale > 1 ? "nanoseconds" : this.report.unit;
    for (const { values, texts } of rows)
      assert.deepEqual(
        texts,
        values.map((value) => (value ? amount(value, unit) : "")),
      );
    /** @type {Expected[]} */
    const expected = this.report.methods.map((/** @type {any} */ m) => [
      m.function,
      m.self * scale,
      m.total * scale,
      m.leaf * scale,
    ]);
    this.same("methods", named(rows), expected);
  }

  async breakdown() {
    const { page, report: whole, metric, scale } = this;
    const libraries = (await rowsOf(page, "#details", "By gem or library")).filter(
      ({ name }) => name !== "(no stack)",
    );
    this.same(
      "libraries",
      named(libraries),
      whole.libraries.map((/** @type {any} */ row) => [row.name, row.self * scale]),
    );
    if (metric !== "cpu" && metric !== "wall") return;
    /** @type {(row: any) => number} */
    const timeOf = (row) =>
      scale * (metric === "cpu" ? row.cpu_seconds : Object.values(row.states).reduce((a, b) => a + b, 0));
    const pid = (/** @type {any} */ row) => (all.processes.length > 1 ? ` · ${row.pid}` : "");
    /** @type {Expected[]} */
    const threads = whole.threads.map((/** @type {any} */ row) => [row.name + pid(row), timeOf(row)]);
    if (threads.filter(([, time]) => time).length > 1)
      this.same("threads", named(await rowsOf(page, "#details", "By thread")), threads);
    const labels = whole.labels.filter((/** @type {any} */ row) => row.key === "endpoint");
    this.same(
      "labels",
      named(await rowsOf(page, "#details", "By endpoint")),
      labels.map((/** @type {any} */ row) => [row.value, timeOf(row)]),
    );
    /** @type {Map<string, number>} */
    const states = new Map();
    for (const thread of metric === "wall" ? whole.threads : [])
      for (const [state, seconds] of Object.entries(thread.states))
        states.set(state, (states.get(state) ?? 0) + seconds * scale);
    if (states.size > 1) this.same("states", named(await rowsOf(page, "#details", "By state")), [...states]);
  }

  async requests() {
    const { page, report: whole } = this;
    if (!(await page.isVisible("#endpoints"))) return;
    const picked = this.options.find((word) => word.startsWith("endpoint="))?.slice("endpoint=".length);
    const rows = (await rowsOf(page, "#endpoints")).filter(({ name }) => !picked || name === picked);
    const expected = whole.labels
      .filter((/** @type {any} */ row) => row.key === "endpoint" && row.requests)
      .map((/** @type {any} */ row) => [
        row.value,
        row.requests,
        ...["p50", "p95", "p99", "max"].map((rank) => row[`${rank}_seconds`] * 1e9),
        ...[row.cpu_seconds * 1e9, row.query_seconds * 1e9, row.queries].map((sum) => sum / row.requests),
      ]);
    compare(`requests with ${this.options.join(" ")}`, named(rows), expected, (value) =>
      value > 1000 ? (this.cut ? 5e4 : 1) : 1e-6,
    );
  }

  async statements() {
    if (!(await this.page.isVisible("#statements"))) return;
    const expected = this.report.statements
      .filter((/** @type {any} */ row) => row.kind === "query")
      .map((/** @type {any} */ row) => [
        `${row.function} ${row.line}`,
        row.seconds * 1e9,
        row.count,
        row.count && (row.seconds * 1e9) / row.count,
        row.max_seconds * 1e9,
      ]);
    const shown = named(await rowsOf(this.page, "#statements"), withLine);
    compare(`statements with ${this.options.join(" ")}`, shown, expected, (value) =>
      this.cut && (!value || value > 1000) ? 5e4 : 0.5,
    );
  }

  /** @param {string} name */
  async details(name) {
    const { page, scale } = this;
    const { method } = report(...this.options, "--method", name);
    await page.evaluate(
      (key) =>
        [...document.querySelectorAll("#methods button")]
          .find((node) => node.getAttribute("data-key") === key)
          ?.closest("tr")
          ?.click(),
      name,
    );
    assert.equal(await page.textContent("#details h2"), name);
    /** @type {(rows: any[], nameOf: (row: any) => string) => Expected[]} */
    const totals = (rows, nameOf) => rows.map((row) => [nameOf(row), row.total * scale]);
    const callers = (await rowsOf(page, "#details", "Called by")).filter(
      (row) => row.name !== "(the thread's start)",
    );
    this.same(
      `callers of ${name}`,
      named(callers, withLine),
      totals(method.callers, (row) => `${row.function} ${row.line}`),
    );
    const own = { function: "(its own code)", total: method.self };
    this.same(
      `callees of ${name}`,
      named(await rowsOf(page, "#details", "Calls")),
      totals([...method.callees, own], (row) => row.function),
    );
    const lines = method.file
      ? method.lines.map((/** @type {any} */ row) => [
          String(row.line ?? "?"),
          row.total * scale,
          row.self * scale,
        ])
      : [];
    this.same(
      `lines of ${name}`,
      named(await rowsOf(page, "#details", "Line"), (row) => row.line),
      lines,
    );
    await page.locator("#details header button").dispatchEvent("click");
  }

  async run() {
    for (const part of [this.table, this.breakdown, this.requests, this.statements]) await part.call(this);
    const methods = this.report.methods.filter((/** @type {any} */ row) => !row.function.startsWith("("));
    const bySelf = methods.toSorted((/** @type {any} */ a, /** @type {any} */ b) => b.self - a.self);
    const byTotal = methods
      .filter((/** @type {any} */ row) => row.owner === "application")
      .toSorted((/** @type {any} */ a, /** @type {any} */ b) => b.total - a.total);
    for (const name of new Set(
      [...bySelf.slice(0, FOCUSED), ...byTotal.slice(0, FOCUSED)].map((row) => row.function),
    ))
      await this.details(name);
  }
}

/** @returns {Case[]} */
function cases() {
  const thread = all.threads.toSorted(
    (/** @type {any} */ a, /** @type {any} */ b) => b.cpu_seconds - a.cpu_seconds,
  )[0];
  const endpoint = all.labels.find((/** @type {any} */ row) => row.key === "endpoint")?.value;
  const threadOption = all.processes.length > 1 ? `${thread.name} · ${thread.pid}` : thread.name;
  const [from, to] = [10, 19].map((steps) => ((all.seconds * steps) / 20).toFixed(9));
  /** @param {Page} page */
  const selectRange = (page) =>
    page.evaluate(() => {
      for (let press = 0; press < 19; press++)
        document
          .getElementById("timeline")
          ?.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", shiftKey: press > 10 }));
    });
  /** @type {(Case | false)[]} */
  const wanted = [
    { metric: "cpu", options: [] },
    { metric: "wall", options: ["--from", from, "--to", to], set: selectRange },
    endpoint && {
      metric: "wall",
      options: ["--label", `endpoint=${endpoint}`],
      set: (page) => page.selectOption("#label", { label: endpoint }),
    },
    all.threads.length > 1 && {
      metric: "wall",
      options: [
        "--pid",
        String(thread.pid),
        "--thread",
        thread.name,
        "--state",
        "native,gc,starved,gvl,lock,io,idle,unknown",
      ],
      set: async (page) => {
        await page.selectOption("#thread", { label: threadOption });
        await page.locator("#states [data-key=ruby]").click();
      },
    },
    all.threads.some((/** @type {any} */ row) => row.states.gvl) && { metric: "gvl-caused", options: [] },
    all.allocations && { metric: "alloc-bytes", options: [] },
  ];
  return wanted.flatMap((entry) => (entry ? [entry] : []));
}

const all = report();
const directory = mkdtempSync(join(tmpdir(), "rbsight-numbers"));
const browser = await launch();
try {
  const file = join(directory, "page.html");
  execFileSync(RBSIGHT, ["report", ...inputs, "-o", file]);
  const { page, troubles, visit } = await openTab(browser);
  for (const [index, filters] of cases().entries()) {
    await visit(`${pathToFileURL(file)}?${index}`, { width: 1280, height: 720 });
    // Laying out thousands of rows again and again is most of the cost, and changes no number.
    await page.evaluate(() => document.getElementById("methods")?.setAttribute("hidden", ""));
    await page.selectOption("#metric", filters.metric);
    await filters.set?.(page);
    if (await page.isVisible("#busy")) await page.uncheck("#busy");
    if ((await page.getAttribute("#folded", "aria-pressed")) === "true") await page.click("#folded");
    await new Check(page, filters).run();
    assert.deepEqual(troubles, []);
  }
  console.log(`${compared} numbers agree`);
} finally {
  await browser.close();
  rmSync(directory, { recursive: true });
}
