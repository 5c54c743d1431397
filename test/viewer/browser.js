// A headless browser on a viewer page. Any error, dialog or request that the page makes is noted.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium, firefox } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

export const FLAME_ROW = 21;

/** @param {string} name */
const onPath = (name) =>
  (process.env.PATH ?? "")
    .split(delimiter)
    .map((directory) => join(directory, name))
    .find(existsSync);

// Firefox is the distribution's own, driven by WebDriver BiDi. Neither may reach beyond this machine.
export function launch(name = "chromium") {
  if (name === "firefox")
    return firefox.launch({
      channel: "moz-firefox",
      executablePath: onPath("firefox-esr") ?? onPath("firefox"),
      firefoxUserPrefs: { "network.dns.disabled": true, "network.proxy.type": 0 },
    });
  return chromium.launch({
    executablePath: onPath("chromium"),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-first-run",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
    ],
  });
}

/**
 * One tab serves many visits, since a new one costs more than most of them.
 * @param {import("playwright-core").Browser} browser
 */
export async function openTab(browser) {
  // A zone that no page is made in, which the page's times must not depend on.
  const page = await browser.newPage({ timezoneId: "America/New_York" });
  /** @type {string[]} */
  const troubles = [];
  let address = "";
  page.setDefaultTimeout(180_000);
  page.on("pageerror", (error) => troubles.push(String(error)));
  page.on("dialog", (dialog) => troubles.push(`dialog: ${dialog.message()}`));
  page.on("console", (message) => {
    // A server says 503 until its command has written a sample.
    if (message.type() === "error" && !message.text().includes("status of 503"))
      troubles.push(`console: ${message.text()}`);
  });
  page.on("request", (request) => {
    if (![address, "data:", "blob:"].some((start) => request.url().startsWith(start)))
      troubles.push(`request: ${request.url()}`);
  });
  /** @param {string} url */
  async function visit(url, viewport = { width: 1280, height: 1400 }) {
    // A served page goes on asking its server until it is left.
    if (address.startsWith("http")) await page.goto("about:blank");
    await page.setViewportSize(viewport);
    troubles.length = 0;
    address = url;
    await page.goto(url);
    await page.locator("#page:visible, #message:has-text('could not')").first().waitFor();
  }
  return { page, troubles, visit };
}

/**
 * Drags across the timeline, between two fractions of its width.
 * @param {Page} page
 * @param {number} from
 * @param {number} to
 */
export async function drag(page, from, to) {
  await page.locator("#ruler").scrollIntoViewIfNeeded();
  const box = await page.locator("#ruler").evaluate((node) => node.getBoundingClientRect().toJSON());
  await page.mouse.move(box.x + from * box.width, box.y + 30);
  await page.mouse.down();
  await page.mouse.move(box.x + to * box.width, box.y + 40, { steps: 2 });
  await page.mouse.up();
}

/**
 * A point of a canvas, for clicking or hovering.
 * @param {import("playwright-core").Locator} canvas
 * @param {number} fraction of its width
 * @param {number} y
 */
export async function at(canvas, fraction, y) {
  return { position: { x: fraction * (await canvas.evaluate((node) => node.clientWidth)), y } };
}

/**
 * @param {Page} page
 * @param {number} fraction
 * @param {number} depth
 */
export async function clickFlame(page, fraction, depth) {
  const canvas = page.locator("#flame-canvas");
  await canvas.click(await at(canvas, fraction, (depth + 0.5) * FLAME_ROW));
}
