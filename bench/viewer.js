// How the page copes with large inputs: `node bench/viewer.js [SCALE | DIRECTORY]...`. Scale 1 is one million samples
// in 100,000 stacks, and `ruby bench/history.rb --keep DIR` leaves a day of continuous mode in DIR/day.
// The browser times each step itself, from the start of loading or the reader's last event until it has painted. Beside that
// stands the CPU time of the page's main thread, which other work on the machine changes less. It includes the driver's.

import { execFileSync } from "node:child_process";
import { mkdtempSync, openSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { clickFlame, drag, launch } from "../test/viewer/browser.js";

/** @typedef {import("playwright-core").Page} Page */

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const SCENE = "build/test/programs/viewer_scene";
const RUNS = 3;

/** @type {(page: Page, selector: string) => Promise<unknown>} */
const clickAny = async (page, selector) =>
  (await page.isVisible(selector)) && page.locator(selector).first().click();

/** @type {Record<string, (page: Page) => Promise<unknown>>} */
const STEPS = {
  metric: async (page) =>
    page.selectOption("#metric", (await page.inputValue("#metric")) === "cpu" ? "wall" : "cpu"),
  fold: (page) => page.click("#folded"),
  method: (page) => page.locator("#methods tr").first().click(),
  zoom: (page) => clickFlame(page, 0.1, 4),
  search: (page) => page.fill("#search", "r1"),
  next: (page) => page.click("#next-match"),
  clear: (page) => page.fill("#search", ""),
  invert: (page) => page.click("#inverted"),
  range: (page) => drag(page, 0.2, 0.7),
  "zoom time": (page) => page.click("#zoom-in"),
  state: (page) => page.locator("#states button").last().click(),
  thread: (page) => page.selectOption("#thread", { index: 2 }),
  reset: (page) => page.click("#reset"),
  endpoint: (page) => clickAny(page, "#endpoints tbody tr"),
  histogram: (page) => clickAny(page, "#slowest"),
};

// Runs in the page before its own scripts. Each time is in `timings`.
function keepTime() {
  /** @type {number[]} */
  const timings = [];
  /** @param {number} began */
  const untilPainted = (began) =>
    requestAnimationFrame(() => setTimeout(() => timings.push(performance.now() - began)));
  Object.assign(window, { timings });
  for (const type of ["pointerup", "input"])
    addEventListener(type, (event) => untilPainted(event.timeStamp), true);
  const observer = new MutationObserver(() => {
    if (!document.querySelector("#contents button")) return;
    observer.disconnect();
    untilPainted(0);
  });
  observer.observe(document, { childList: true, subtree: true });
}

/** @param {Page} page */
async function lastTiming(page) {
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done, 50))));
  return page.evaluate(() => Reflect.get(window, "timings").splice(0).at(-1) ?? NaN);
}

/**
 * @param {import("playwright-core").Browser} browser
 * @param {string} html
 */
async function use(browser, html) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  page.setDefaultTimeout(180_000);
  page.on("pageerror", (error) => console.error(error));
  await page.addInitScript(keepTime);
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  let used = 0;
  /** @type {Record<string, number[]>} */
  const row = {};
  /** @type {(tab: Page) => Promise<unknown>} */
  const open = (tab) =>
    tab.goto(pathToFileURL(html).href).then(() => tab.locator("#contents button").first().waitFor());
  for (const [name, step] of Object.entries({ open, ...STEPS })) {
    await step(page);
    const elapsed = await lastTiming(page);
    const { metrics } = await session.send("Performance.getMetrics");
    const total = 1000 * (metrics.find((metric) => metric.name === "TaskDuration")?.value ?? NaN);
    row[name] = [elapsed, total - used];
    used = total;
  }
  await page.close();
  return row;
}

/**
 * @param {import("playwright-core").Browser} browser
 * @param {string} directory
 * @param {string} operand
 */
async function measure(browser, directory, operand) {
  const [input, html] = [
    Number(operand) ? join(directory, "wide.rbsight") : operand,
    join(directory, "page.html"),
  ];
  const size = [1e6, 1e5].map((count) => String(Math.round(count * Number(operand))));
  if (input !== operand)
    execFileSync(join(ROOT, SCENE), ["wide", ...size], {
      stdio: ["ignore", openSync(input, "w"), "inherit"],
    });
  const began = performance.now();
  execFileSync(join(ROOT, "build/rbsight"), ["report", input, "-o", html]);
  const write = Math.round(performance.now() - began);
  /** @type {Record<string, number[]>[]} */
  const runs = [];
  while (runs.length < RUNS) runs.push(await use(browser, html));
  /** @type {(name: string, column: number) => number} */
  const median = (name, column) =>
    Math.round(runs.map((row) => row[name][column]).sort((a, b) => a - b)[RUNS >> 1]);
  const steps = Object.keys(runs[0]).filter((name) => median(name, 0));
  console.log(
    `${operand}: ${(statSync(html).size / 1e6).toFixed(1)} MB, written in ${write} ms. Milliseconds, the median of ${RUNS} runs:`,
  );
  console.table(
    Object.fromEntries(steps.map((name) => [name, { painted: median(name, 0), CPU: median(name, 1) }])),
  );
}

execFileSync("make", ["-s", "-C", ROOT, "all", SCENE], { stdio: "inherit" });
const directory = mkdtempSync(join(tmpdir(), "rbsight-viewer"));
const browser = await launch();
try {
  for (const operand of process.argv.length > 2 ? process.argv.slice(2) : ["0.1", "1"])
    await measure(browser, directory, operand);
} finally {
  await browser.close();
  rmSync(directory, { recursive: true });
}
