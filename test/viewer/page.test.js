// The page, used as a person would. page_test.rb runs this. The figures are those of viewer_scene.c.

import assert from "node:assert/strict";
import { appendFileSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { amount } from "#units";
import { at, clickFlame, drag } from "./browser.js";
import {
  color,
  colorAt,
  hoverTrack,
  methods,
  pageOf,
  pageTest,
  press,
  run,
  save,
  scene,
  serve,
  text,
  track,
} from "./steps.js";

const shop = scene("shop.rbsight", "shop");
const BY_CPU = ["--metric", "cpu"];

pageTest(
  "findings, losses and notes come first, and a finding leads to its code",
  () => pageOf(shop),
  async (page) => {
    const { findings } = JSON.parse(run("rbsight", "report", shop, "-f", "json").toString());
    assert.deepEqual(
      await page.locator(".finding h3").allTextContents(),
      findings.map((/** @type {{ message: string }} */ finding) => finding.message),
    );
    assert.equal(await page.inputValue("#metric"), findings[0].metric);
    await page.selectOption("#metric", "cpu");
    assert.match(await text(page, "#notes"), /7 .*buffer full.*This recording is made up/);
    await page.locator(".finding", { hasText: "GVL contention" }).getByRole("button").click();
    assert.equal(await page.inputValue("#metric"), "gvl-caused");
    assert.equal(await text(page, "#matched"), "Matches 5.00 s (100.0%)");
    assert.match(
      await text(page, "#details"),
      /^Exporter#rows .* 16 .* Called by .*Exporter#run export\.rb:5/,
    );
  },
);

pageTest(
  "every metric has the total that report gives",
  () => pageOf(shop, ...BY_CPU),
  async (page) => {
    const metrics = await page
      .locator("#metric option")
      .evaluateAll((options) => options.map((option) => option.getAttribute("value") ?? ""));
    assert.equal(metrics.length, 11);
    await page.selectOption("#metric", "wall");
    assert.equal(await text(page, "#total"), "21.0 s");
    await page.uncheck("#busy");
    for (const metric of metrics) {
      const lines = run("rbsight", "report", shop, "-f", "collapsed", "--metric", metric)
        .toString()
        .trim()
        .split("\n");
      const sum = lines.reduce((total, line) => total + Number(line.split(" ").at(-1)), 0);
      const expected = /bytes/.test(metric)
        ? amount(sum, "bytes")
        : /objects|waits/.test(metric)
          ? amount(sum, "count")
          : amount(sum * 1000, "nanoseconds");
      await page.selectOption("#metric", metric);
      assert.equal(await text(page, "#total"), expected, metric);
    }
    assert.match(await text(page, "#details"), /By class 120 kB ?100.0% String/);
  },
);

pageTest(
  "the pickers and the states filter",
  () => pageOf(shop, ...BY_CPU),
  async (page) => {
    assert.equal(await text(page, "#total"), "9.00 s");
    await page.selectOption("#process", { label: "101 shop worker" });
    assert.deepEqual(await methods(page), ["Mailer#deliver"]);
    await page.click("#reset");
    await page.selectOption("#thread", { label: "main (2 threads)" });
    assert.equal(await text(page, "#total"), "1.00 s");
    await page.selectOption("#thread", { label: "web · 100" });
    assert.equal(await text(page, "#total"), "3.00 s");
    await page.locator("#tracks").getByRole("button", { name: "exporter" }).click();
    assert.equal(await text(page, "#total"), "5.00 s");
    await page.locator("#states").getByRole("button", { name: "gc" }).click();
    assert.equal(await text(page, "#total"), "4.50 s");
    await page.click("#reset");
    await page.selectOption("#label", { label: "GET /search" });
    assert.ok(await page.isVisible("#flame-empty"));
    await page.selectOption("#metric", "wall");
    assert.equal((await methods(page))[0], "Search#index");
    assert.equal(await text(page, "#total"), "5.00 s");
  },
);

pageTest(
  "the timeline shows states, spells, spans and counters, and dragging selects time",
  () => pageOf(shop, ...BY_CPU),
  async (page) => {
    assert.equal(await colorAt(track(page, "web"), 0.75, 9), await color(page, "gvl"));
    assert.equal(await colorAt(track(page, "exporter"), 0.25, 9), await color(page, "idle"));
    assert.match(
      await hoverTrack(page, "web", 0.755),
      /gvl held by exporter Search#index app\.rb:31 endpoint GET \/search/,
    );
    assert.match(await hoverTrack(page, "queries", 0.108), /query, 40.0 ms text SELECT \* FROM posts/);
    assert.match(await hoverTrack(page, "GC pauses", 0.6095), /gc, 10.0 ms phase mark/);
    assert.match(await hoverTrack(page, "RSS", 0.5), /75.0 MB/);
    await page.selectOption("#process", { label: "101 shop worker" });
    assert.match(await hoverTrack(page, "main", 0.09), /gvl for 250 ms/);
    await page.click("#reset");

    await drag(page, 0.9, 0.6);
    assert.match(await text(page, "#total"), /^(2.99|3.00|3.01) s$/);
    assert.deepEqual(await methods(page), ["Exporter#rows", "Exporter#run"]);
    await page.click("#zoom-in");
    await drag(page, 0, 0.5);
    assert.match(await text(page, "#total"), /^(1.49|1.50|1.51) s$/);
    await page.click("#zoom-out");
    await track(page, "requests").click(await at(track(page, "requests"), 0.305, 5));
    assert.equal(await text(page, "#total"), "60.0 ms");
    await page.click("#reset");
    assert.equal(await text(page, "#total"), "9.00 s");
  },
);

pageTest(
  "the flame graph zooms, searches, inverts and folds",
  () => pageOf(shop, ...BY_CPU),
  async (page) => {
    await clickFlame(page, 0.7, 3);
    assert.match(await text(page, "#flame-status"), /^Posts#index 3.00 s \(33.3%\) leaf 1.00 s/);
    await clickFlame(page, 0.1, 4);
    assert.match(await text(page, "#flame-status"), /^String#gsub 2.00 s/);
    await page.click("#flame-reset");

    await page.fill("#search", "EXPORTER#");
    assert.equal(await text(page, "#matched"), "Matches 5.00 s (55.6%)");
    assert.equal(await colorAt(page.locator("#flame-canvas"), 0.5, 30), await color(page, "match"));
    assert.deepEqual(await methods(page), ["Exporter#rows", "Exporter#run"]);
    await page.fill("#search", "mailer.rb");
    assert.equal(await text(page, "#matched"), "Matches 1.00 s (11.1%)");
    await page.fill("#search", "(");
    assert.equal(await text(page, "#matched"), "No match");
    await page.fill("#search", "");

    await page.click("#folded");
    await clickFlame(page, 0.7, 1);
    assert.match(await text(page, "#flame-status"), /^Posts#index 3.00 s/);
    await page.click("#folded");
    await page.click("#inverted");
    await clickFlame(page, 0.7, 1);
    assert.match(await text(page, "#flame-status"), /^String#gsub 2.00 s/);
    await clickFlame(page, 0.5, 2);
    assert.match(await text(page, "#flame-status"), /^Posts#index 2.00 s/);
  },
);

pageTest(
  "the table sorts, and counts a method and its block once",
  () => pageOf(shop, ...BY_CPU),
  async (page) => {
    assert.deepEqual((await methods(page)).slice(0, 3), ["Exporter#rows", "Posts#index", "String#gsub"]);
    assert.deepEqual((await text(page, "#methods tr")).match(/[\d.]+ s/g), ["5.00 s", "5.00 s", "5.00 s"]);
    assert.deepEqual((await text(page, "#methods tr:nth-child(2)")).match(/[\d.]+ s/g), [
      "3.00 s",
      "3.00 s",
      "1.00 s",
    ]);
    await page.click("#sort-leaf");
    assert.equal((await methods(page))[1], "String#gsub");
    await page.click("#sort-name");
    const names = await methods(page);
    assert.deepEqual(names, [...names].sort());
    await page.click("#sort-name");
    assert.deepEqual(await methods(page), [...names].reverse());
  },
);

pageTest(
  "the keyboard alone is enough",
  () => pageOf(shop, ...BY_CPU),
  async (page) => {
    for (let tabs = 0; tabs < 30 && !(await page.locator("#timeline:focus").count()); tabs++)
      await press(page, "Tab");
    await press(page, "ArrowRight", "ArrowRight", "ArrowRight", "Shift+ArrowRight");
    assert.match(await text(page, "#range"), /^1.00 s – 2.00 s/);
    assert.equal(await text(page, "#total"), "600 ms");
    await press(page, "Escape", "/", "g", "s", "u", "b");
    assert.equal(await text(page, "#matched"), "Matches 2.00 s (22.2%)");
    await press(page, "Escape", "Home", "ArrowDown", "ArrowRight", "End", "ArrowUp", "Enter");
    assert.match(await text(page, "#details"), /^Posts#index/);
    assert.ok(await page.isVisible("#flame-reset"));
    await press(page, "Escape", "i", "ArrowDown");
    assert.match(await text(page, "#flame-status"), /^block in Exporter#rows/);
    await press(page, "Tab", "Tab", "Tab", "Tab", "Tab", "ArrowDown", "ArrowDown", "ArrowDown", "Enter");
    assert.match(await text(page, "#details"), /^Mailer#deliver/);
    await press(page, "m");
    assert.equal(await text(page, "#total"), "21.0 s");
    await press(page, "?");
    assert.ok(await page.isVisible("#help"));
  },
);

pageTest(
  "it follows the system's dark mode, and fits a phone",
  () => pageOf(shop, ...BY_CPU),
  async (page) => {
    await page.emulateMedia({ colorScheme: "dark" });
    await page.locator("[data-theme=dark]").waitFor();
    const dark = await colorAt(track(page, "exporter"), 0.25, 9);
    await page.click("#theme");
    assert.ok(dark < "#5" && (await colorAt(track(page, "exporter"), 0.25, 9)) > "#c");
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    await page.emulateMedia({ colorScheme: "light" });
  },
  { width: 360, height: 700 },
);

const HOSTILE = `</script><img src=x onerror=alert(1)><!--"';\u2028__proto__\x1b[2J`;

pageTest(
  "hostile names stay text",
  () => pageOf(scene("hostile.rbsight", "shop", HOSTILE), ...BY_CPU),
  async (page) => {
    await page.fill("#search", "<img");
    await page.click("#methods button");
    await hoverTrack(page, "queries", 0.108);
    for (const place of [
      "title",
      "#title",
      "#findings",
      "#notes",
      "#thread",
      "#label",
      "#tracks",
      "#methods",
      "#details",
      "#tooltip",
      "#endpoints",
      "#statements",
    ])
      assert.ok(
        (await page.locator(place).textContent())?.includes("</script><img src=x onerror=alert(1)>"),
        place,
      );
    assert.deepEqual(await methods(page), [HOSTILE]);
    await page.selectOption("#label", { index: 1 });
    assert.equal(await text(page, "#total"), "3.00 s");
    assert.equal(await page.locator("img").count(), 0);
  },
);

pageTest(
  "another tool's file opens, with invalid bytes and names such as __proto__",
  () => pageOf(save("odd.collapsed", Buffer.from("__proto__;caf\xe9 3000\nconstructor 1000\n", "latin1"))),
  async (page) => {
    assert.deepEqual((await methods(page)).sort(), ["__proto__", "caf\\xE9", "constructor"]);
    await clickFlame(page, 0.5, 2);
    assert.match(await text(page, "#flame-status"), /^caf\\xE9 .*75.0%/);
  },
);

const DEEP = Array.from({ length: 5000 }, (_, depth) => `frame${depth}`).join(";");

pageTest(
  "a stack of 5,000 frames can be read to its end",
  () => pageOf(save("deep.collapsed", `${DEEP} 9000\n`)),
  async (page) => {
    await page.fill("#search", "frame2500");
    assert.equal(await colorAt(page.locator("#flame-canvas"), 0.5, 70), await color(page, "match"));
    await page.focus("#flame");
    await press(page, "End", "Enter");
    assert.match(await text(page, "#flame-status"), /^frame4999 /);
    assert.ok(await page.locator("#flame").evaluate((node) => node.scrollTop > 100_000));
    await press(page, "i", "End");
    assert.match(await text(page, "#flame-status"), /^frame0 /);
  },
);

pageTest(
  "many stacks keep their sums",
  () => pageOf(scene("wide.rbsight", "wide", "32000", "4000")),
  async (page) => {
    assert.equal(await text(page, "#total"), "128 s");
    await page.fill("#search", "Layer20#");
    await page.click("#inverted");
    assert.equal(await text(page, "#matched"), "Matches 128 s (100.0%)");
  },
);

pageTest(
  "report's filters apply, and what they drop is not in the page",
  () => pageOf(shop, "--thread", "web", "--to", "2", "--metric", "wall"),
  async (page) => {
    assert.equal(await text(page, "#total"), "2.00 s");
    const [, data] = /application\/gzip">(.*?)</.exec(readFileSync("page.html", "utf8")) ?? [];
    const plain = gunzipSync(Buffer.from(data, "base64"));
    assert.ok(
      plain.includes("Posts#index") && !plain.includes("Exporter#rows") && !plain.includes("GET /search"),
    );
  },
);

pageTest(
  "a recording with nothing in its window still opens",
  () => pageOf(shop, "--label", "no=match"),
  async (page) => {
    assert.ok(await page.isVisible("#flame-empty"));
    assert.ok(await page.isVisible("#no-findings"));
  },
);

pageTest(
  "a served page follows its recording, and keeps the reader's place",
  () => serve(scene("growing.rbsight", "shop")),
  async (page) => {
    await page.selectOption("#metric", "cpu");
    const link = await page.getByRole("link", { name: "Firefox Profiler" }).getAttribute("href");
    assert.equal(link, `https://profiler.firefox.com/from-url/${encodeURIComponent(`${page.url()}firefox`)}`);
    await clickFlame(page, 0.7, 3);
    appendFileSync("growing.rbsight", run("test/programs/viewer_scene", "wide", "4000", "10"));
    await page.locator("#total", { hasText: "25.0 s" }).waitFor();
    assert.match(await text(page, "#flame-status"), /^Posts#index 3.00 s \(12.0%\)/);
  },
);
