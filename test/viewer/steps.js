// What the tests of the page share. They run in a directory of their own, with the recordings that page_test.rb made.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { at, launch, openTab } from "./browser.js";

/** @typedef {import("playwright-core").Page} Page */

const BUILD = fileURLToPath(new URL("../../build", import.meta.url));
const browser = await launch(process.env.RBSIGHT_BROWSER);
const tab = await openTab(browser);
let pages = 0;
after(() => browser.close());

/** @type {(program: string, ...words: string[]) => Buffer} */
export const run = (program, ...words) => execFileSync(join(BUILD, program), words, { maxBuffer: 1 << 28 });

/** @type {(...words: string[]) => any} */
export const json = (...words) => JSON.parse(run("rbsight", ...words, "-f", "json").toString());

/** @type {(name: string, contents: string | Buffer) => string} */
export function save(name, contents) {
  writeFileSync(name, contents);
  return name;
}

/** @type {(name: string, ...words: string[]) => string} */
export const scene = (name, ...words) => save(name, run("test/programs/viewer_scene", ...words));

/** @type {(...words: string[]) => string} */
export const written = (...words) =>
  `${pathToFileURL(save("page.html", run("rbsight", ...words, "-f", "html")))}?${++pages}`;

/** @type {(...words: string[]) => string} */
export const pageOf = (...words) => written("report", ...words);

/** @param {string[]} words */
export async function serve(...words) {
  const server = spawn(join(BUILD, "rbsight"), ["serve", ...words, "--port", "0"], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  process.on("exit", () => server.kill());
  const [line] = await once(server.stdout, "data");
  server.stdout.destroy();
  server.unref();
  return /http\S+/.exec(String(line))?.[0] ?? "";
}

/**
 * @param {string} name
 * @param {() => string | Promise<string>} address
 * @param {(page: Page) => Promise<void>} steps
 * @param {{ width: number, height: number }} [viewport]
 */
export function pageTest(name, address, steps, viewport) {
  test(name, async () => {
    await tab.visit(await address(), viewport);
    await steps(tab.page);
    assert.deepEqual(tab.troubles, []);
  });
}

/** @type {(page: Page, selector: string) => Promise<string>} */
export const text = async (page, selector) =>
  (await page.locator(selector).first().innerText()).replace(/\s+/g, " ").trim();

/** @type {(page: Page, selector: string) => Promise<string[]>} */
export const texts = async (page, selector) =>
  (await page.locator(selector).allInnerTexts()).map((line) => line.replace(/\s+/g, " ").trim());

/** @type {(page: Page) => Promise<string[]>} */
export const methods = (page) => page.locator("#methods .code").allTextContents();

/** @type {(page: Page, name: string, place?: number) => import("playwright-core").Locator} */
export const track = (page, name, place = 0) =>
  page
    .locator(".track", { has: page.getByText(name, { exact: true }) })
    .nth(place)
    .locator("canvas");

/** @type {(page: Page, ...keys: string[]) => Promise<void>} */
export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** @type {(page: Page, name: string, fraction: number) => Promise<string>} */
export async function hoverTrack(page, name, fraction) {
  await track(page, name).hover(await at(track(page, name), fraction, 5));
  return text(page, "#tooltip");
}

/** @type {(page: Page, name: string, fraction: number) => Promise<void>} */
export const clickTrack = async (page, name, fraction) =>
  track(page, name).click(await at(track(page, name), fraction, 5));

/** @type {(canvas: import("playwright-core").Locator, fraction: number, y: number) => Promise<string>} */
export const colorAt = (canvas, fraction, y) =>
  canvas.evaluate(
    (/** @type {HTMLCanvasElement} */ node, [x, top]) => {
      const pixel = node.getContext("2d")?.getImageData(x * node.width, top, 1, 1).data ?? [];
      return pixel[3]
        ? `#${[...pixel]
            .slice(0, 3)
            .map((byte) => byte.toString(16).padStart(2, "0"))
            .join("")}`
        : "none";
    },
    [fraction, y],
  );

/** @type {(page: Page, name: string) => Promise<string>} */
export const color = (page, name) =>
  page.evaluate((key) => getComputedStyle(document.body).getPropertyValue(`--${key}`), name);

/**
 * Whether all of an element's width, and its top, can be seen without scrolling.
 * @type {(locator: import("playwright-core").Locator) => Promise<boolean>}
 */
export const inSight = (locator) =>
  locator.evaluate((node) => {
    const { left, right, top } = node.getBoundingClientRect();
    return (
      left >= 0 &&
      right <= innerWidth &&
      node.contains(document.elementFromPoint((left + right) / 2, top + 6))
    );
  });
