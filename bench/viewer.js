// How the page copes with large recordings: `node bench/viewer.js [SCALE...]`, where scale 1 is one million
// samples in 100,000 stacks. Each step is timed until the browser has painted its result.

import { execFileSync } from "node:child_process";
import { mkdtempSync, openSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { clickFlame, drag, launch, visit } from "../test/viewer/browser.js";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const SCENE = "build/test/programs/viewer_scene";

/** @type {Record<string, (page: import("playwright-core").Page) => Promise<unknown>>} */
const STEPS = {
  metric: (page) => page.selectOption("#metric", "wall"),
  search: (page) => page.fill("#search", "step1"),
  zoom: (page) => clickFlame(page, 0.1, 22),
  invert: (page) => page.click("#inverted"),
  drag: (page) => drag(page, 0.2, 0.7),
};

/** @param {() => unknown} action */
async function seconds(action) {
  const started = performance.now();
  await action();
  return Math.round((performance.now() - started) / 10) / 100;
}

/**
 * @param {import("playwright-core").Browser} browser
 * @param {string} directory
 * @param {number} scale
 */
async function measure(browser, directory, scale) {
  const [recording, html] = [join(directory, "wide.rbsight"), join(directory, "wide.html")];
  const size = [1e6 * scale, 1e5 * scale].map((count) => String(Math.round(count)));
  execFileSync(join(ROOT, SCENE), ["wide", ...size], {
    stdio: ["ignore", openSync(recording, "w"), "inherit"],
  });
  const write = await seconds(() =>
    execFileSync(join(ROOT, "build/rbsight"), ["report", recording, "-o", html]),
  );
  const started = performance.now();
  const { page, troubles } = await visit(browser, pathToFileURL(html).href);
  const painted = () =>
    page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
  await painted();
  const open = Math.round((performance.now() - started) / 10) / 100;
  /** @type {Record<string, number>} */
  const row = { samples: Number(size[0]), MB: Math.round(statSync(html).size / 1e5) / 10, write, open };
  for (const [name, step] of Object.entries(STEPS)) row[name] = await seconds(() => step(page).then(painted));
  await page.close();
  if (troubles.length) throw new Error(troubles.join("\n"));
  return row;
}

execFileSync("make", ["-s", "-C", ROOT, "all", SCENE], { stdio: "inherit" });
const directory = mkdtempSync(join(tmpdir(), "rbsight-viewer"));
const browser = await launch();
const rows = [];
try {
  for (const scale of process.argv.length > 2 ? process.argv.slice(2) : ["0.1", "1", "10"])
    rows.push(await measure(browser, directory, Number(scale)));
} finally {
  console.log("The page's size, then seconds:");
  console.table(rows);
  await browser.close();
  rmSync(directory, { recursive: true });
}
