// Opens an export in headless Chromium, and prints what it shows as JSON.
// Usage: browse.js flamegraph FILE FRAME_TO_CLICK QUERY | speedscope FILE INDEX_HTML

import { pathToFileURL } from "node:url";
import { launch } from "../viewer/browser.js";

/** @typedef {import("playwright-core").Page} Page */

/** @param {Page} page */
function visibleWidths(page) {
  return page.evaluate(() =>
    Array.from(document.querySelectorAll("#frames g"), (frame) => [
      frame.getAttribute("data-name"),
      Math.round(frame.children[1].getBoundingClientRect().width),
    ]).filter(([, width]) => width),
  );
}

/** @type {Record<string, (page: Page, ...words: string[]) => Promise<object>>} */
const errands = {
  async flamegraph(page, file, target, query) {
    await page.goto(pathToFileURL(file).href);
    const whole = await visibleWidths(page);
    await page.locator("#frames g").nth(Number(target)).locator("rect").click();
    const zoomed = await visibleWidths(page);
    const details = await page.locator("#details").textContent();
    await page.keyboard.press("/");
    await page.keyboard.type(query);
    const matched = await page.locator("#matched").textContent();
    await page.keyboard.press("Escape");
    return { whole, zoomed, details, matched, reset: await visibleWidths(page) };
  },

  async speedscope(page, file, index) {
    await page.goto(pathToFileURL(index).href);
    await page.locator("input[type=file]").setInputFiles(file);
    await page.getByText("Sandwich").click();
    const table = page.locator("tr:visible", { hasText: "%" });
    await table.first().waitFor();
    const rows = await table.all();
    return { rows: await Promise.all(rows.map((row) => row.locator("td").allTextContents())) };
  },
};

const [errand, ...words] = process.argv.slice(2);
const browser = await launch();
try {
  const page = await browser.newPage({ viewport: { width: 1024, height: 700 } });
  /** @type {string[]} */
  const troubles = [];
  page.setDefaultTimeout(90_000);
  page.on("pageerror", (error) => troubles.push(String(error)));
  page.on("dialog", (dialog) => {
    troubles.push(`dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  await page.route(/^https?:/, (route) => {
    troubles.push(`request: ${route.request().url()}`);
    return route.abort();
  });
  console.log(JSON.stringify({ ...(await errands[errand](page, ...words)), troubles }));
} finally {
  await browser.close();
}
