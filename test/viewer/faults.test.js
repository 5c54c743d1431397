// The page's answers, and the ways in which it once misled. faults_test.rb makes the recordings and runs this.

import assert from "node:assert/strict";
import { appendFileSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { clickFlame, drag } from "./browser.js";
import {
  clickTrack,
  color,
  colorAt,
  hoverTrack,
  inSight,
  json,
  methods,
  pageOf,
  pageTest,
  press,
  run,
  scene,
  serve,
  text,
  texts,
  track,
  written,
} from "./steps.js";

/** @typedef {import("playwright-core").Page} Page */

const LAPTOP = { width: 1280, height: 720 };

/** @type {(page: Page, title: string) => Promise<string[]>} */
const list = (page, title) => texts(page, `#details table:has(th.text:text-is("${title}")) tbody tr`);

function savedData() {
  const [, data] = /application\/gzip">(.*?)</.exec(readFileSync("page.html", "utf8")) ?? [];
  return gunzipSync(Buffer.from(data, "base64")).toString();
}

pageTest(
  "a culprit has one line and one callee",
  () => pageOf("n_plus_one.rbsight"),
  async (page) => {
    await page.locator(".culprit", { hasText: "load_authors" }).first().click();
    assert.match(await text(page, "#details h2"), /load_authors/);
    const { method } = json(
      "report",
      "n_plus_one.rbsight",
      "--metric",
      await page.inputValue("#metric"),
      "--method",
      "load_authors",
    );
    const [lines, callees] = [await list(page, "Line"), await list(page, "Calls")];
    assert.equal(lines.length, 1);
    assert.match(lines[0], /100\.0% .*25$/);
    // A sample may also fall between two queries.
    assert.equal(callees.length, method.callees.length + +(method.self > 0));
    assert.match(callees[0], /(100|9\d)\.\d% Db#query/);
  },
);

pageTest(
  "under recursion, lines, callers and callees each add up to the total",
  () => pageOf("recursion.rbsight"),
  async (page) => {
    await page.click("#methods tr");
    assert.deepEqual(await list(page, "Line"), ["4.00 s100.0% 4.00 s 11"]);
    assert.deepEqual(await list(page, "Called by"), ["4.00 s100.0% <main> app.rb:1"]);
    assert.deepEqual(await list(page, "Calls"), ["4.00 s100.0% (its own code)"]);
  },
);

pageTest(
  "it opens on the waiting and the application's frames, and libraries are the report's",
  () => pageOf("server.rbsight"),
  async (page) => {
    assert.equal(await page.inputValue("#metric"), "wall");
    assert.equal(await text(page, "#total"), "11.3 s");
    await clickFlame(page, 0.3, 1);
    assert.match(await text(page, "#flame-status"), /^Orders#show 10.0 s/);
    await page.click("#details header button");
    await page.selectOption("#metric", "cpu");
    assert.deepEqual(await list(page, "By gem or library"), ["1.25 s71.4% ruby", "500 ms28.6% application"]);
    assert.match(
      run("rbsight", "report", "server.rbsight", "--show", "methods", "-f", "json").toString(),
      /"ruby".*"self": ?1.25/,
    );
    await page.fill("#search", "Zlib");
    assert.match(await text(page, "#flame-status"), /^Zlib.inflate/);
  },
);

pageTest(
  "the histogram selects requests, and the tail names what they do",
  () => pageOf("server.rbsight"),
  async (page) => {
    assert.match(
      await text(page, "#endpoints tbody tr"),
      /^25 360 ms 360 ms 1.36 s 1.36 s 20.0 ms 340 ms 1.0 GET \/slow$/,
    );
    assert.match(await text(page, "#tail"), /GET \/slow: the slowest 5% of 25 .* Rates#fetch/);
    assert.match(
      await text(page, "#statements tbody tr"),
      /^8.50 s 100.0% 25 340 ms 340 ms SELECT \* FROM orders Orders#show ?orders.rb:4$/,
    );
    await page.locator("#histogram button:enabled").last().click();
    assert.equal(await text(page, "#total"), "1.36 s");
    assert.equal((await methods(page))[0], "Rates#fetch");
    assert.match(await text(page, "#statements tbody tr"), /^340 ms 100.0% 1 /);
    await page.click("#latency");
    await page
      .locator("#histogram button:enabled")
      .first()
      .dragTo(page.locator("#histogram button:enabled").nth(1));
    assert.equal(await text(page, "#total"), "9.89 s");
    await page.locator("#endpoints tbody tr", { hasText: "GET /fast" }).click();
    assert.equal(await text(page, "#total"), "1.25 s");
  },
);

pageTest(
  "a click gives one request's profile, and a stall its stack",
  () => pageOf("server.rbsight", "--metric", "cpu"),
  async (page) => {
    await clickTrack(page, "requests", 0.95);
    assert.deepEqual([await page.inputValue("#metric"), await text(page, "#total")], ["wall", "1.36 s"]);
    assert.deepEqual(await methods(page), ["Rates#fetch", "Orders#show"]);
    await page.click("#reset");
    await page.selectOption("#metric", "cpu");
    await clickTrack(page, "web 1", 0.95);
    assert.deepEqual([await text(page, "#total"), (await methods(page))[0]], ["1.00 s", "Rates#fetch"]);
    await page.selectOption("#metric", "cpu");
    assert.equal(await text(page, "#flame-empty"), "No CPU time passes the filters.Show wall time");
    await drag(page, 0.92, 0.98);
    assert.deepEqual([await page.inputValue("#metric"), (await methods(page))[0]], ["wall", "Rates#fetch"]);
  },
);

pageTest(
  "with spells, a long wait is whole, running code is named, and an endpoint stands out",
  () => pageOf("lock.rbsight"),
  async (page) => {
    assert.match(
      await hoverTrack(page, "worker", 0.3),
      /lock \(mutex\) for 13.8 s held by holder .*Pool#take/,
    );
    assert.match(await hoverTrack(page, "worker", 0.75), /ruby for 6.20 s Report#render report.rb:7/);
    assert.match(
      await hoverTrack(page, "crowded\\u202E", 0.6),
      /ruby for 20.0 s starved for about 15.0 s of that/,
    );
    assert.equal(await colorAt(track(page, "crowded\\u202E"), 0.6, 9), await color(page, "starved"));
    await page.selectOption("#label", { label: "GET /a" });
    assert.equal(await page.textContent("#tail"), "GET /a has too few requests for a tail.");
    const [states, requests] = [track(page, "worker"), track(page, "requests")];
    assert.deepEqual(
      [
        await colorAt(states, 0.8, 9),
        await colorAt(states, 0.95, 9),
        await colorAt(requests, 0.8, 2),
        await colorAt(requests, 0.95, 2),
      ],
      [
        await color(page, "ruby"),
        await color(page, "hover"),
        await color(page, "of-application"),
        await color(page, "line"),
      ],
    );
  },
);

pageTest(
  "a gap between periods stays a gap",
  () => pageOf("gap"),
  async (page) => {
    for (const name of ["CPU", "RSS"]) {
      const painted = await Promise.all(
        [0.1, 0.22, 0.5, 0.78, 0.9].map((x) => colorAt(track(page, name), x, 25)),
      );
      assert.deepEqual(
        painted.map((pixel) => pixel !== "none"),
        [true, false, false, false, true],
        name,
      );
      assert.match(await hoverTrack(page, name, 0.5), /at 17:32:[\d.]+ IST Not recorded/);
    }
    assert.match(await text(page, "#facts"), /Duration 300 s Recorded 120 s .*CPU 100%/);
  },
);

pageTest(
  "a match comes into sight from another zoom, with a way to the next",
  () => pageOf(scene("shop.rbsight", "shop"), "--metric", "cpu"),
  async (page) => {
    const flame = page.locator("#flame-canvas");
    await clickFlame(page, 0.95, 1);
    await page.fill("#search", "Posts#");
    assert.equal(await colorAt(flame, 0.7, 80), await color(page, "match"));
    await page.fill("#search", "er#");
    assert.match(await text(page, "#flame-status"), /^Exporter#run/);
    await press(page, "Enter");
    assert.deepEqual(
      [await text(page, "#match-place"), await text(page, "#flame-status b")],
      ["2 of 3", "Puma::Server#handle"],
    );
    await page.click("#previous-match");
    assert.equal(await text(page, "#match-place"), "1 of 3");
    const culprit = page.locator(".finding", { hasText: "GVL contention" }).locator(".culprit");
    await culprit.click();
    await page.selectOption("#metric", "cpu");
    await clickFlame(page, 0.95, 1);
    await culprit.click();
    assert.match(await text(page, "#flame-status"), /^Exporter#rows/);
    assert.ok(await inSight(flame));
  },
  LAPTOP,
);

pageTest(
  "--method opens that method, whose details are whole at 1280 px",
  () => pageOf("cart.rbsight", "--method", "total", "--metric", "cpu"),
  async (page) => {
    assert.equal(await text(page, "#details h2"), "Cart#total");
    assert.ok(await inSight(page.locator("#details h2")));
    assert.match(
      await text(page, "#details"),
      /no source\. rbsight serve shows it, and rbsight view --source saves it/,
    );
    assert.ok(!savedData().includes("item.price"));
    await page.getByRole("button", { name: "and 5 more" }).click();
    assert.equal((await list(page, "Calls")).length, 13);
    const cut = await page
      .locator("#details :is(td, .name, .name *, .line *)")
      .evaluateAll(
        (nodes) =>
          nodes.filter(
            (node) =>
              node.getBoundingClientRect().right >
                (node.closest("table")?.getBoundingClientRect().right ?? 0) + 1 ||
              node.scrollWidth > node.clientWidth + 1,
          ).length,
      );
    assert.equal(cut, 0);
  },
  LAPTOP,
);

/** @param {Page} page */
async function checkSource(page) {
  await page.selectOption("#metric", "cpu");
  await page.locator("#methods tr", { hasText: "Cart#total" }).click();
  assert.deepEqual(await list(page, "Line"), [
    "6 def total",
    "1.00 s19.2% 1.00 s 7 sum = 0 # </script><img src=x onerror=alert(1)>",
    "8 items.each do |item|",
    "3.00 s57.7% 3.00 s 9 sum += item.price",
    "10 end",
    "1.20 s23.1% – 11 sum",
    "12 rescue KeyError",
    "13 0",
    "14 end",
  ]);
  assert.match(await text(page, "#statements"), /SELECT '<\/script><img src=x onerror=alert\(1\)>'/);
  assert.equal(await page.locator("img").count(), 0);
}

pageTest(
  "--source saves the sampled methods' code as text, and no other",
  () => pageOf("cart.rbsight", "--source"),
  async (page) => {
    await checkSource(page);
    assert.ok(savedData().includes("item.price") && !savedData().includes("unsampled "));
  },
);

pageTest("serve shows the source", () => serve("cart.rbsight"), checkSource);

pageTest(
  "on a phone, a row's details come into sight",
  () => pageOf("cart.rbsight"),
  async (page) => {
    await page.click("#methods tr");
    assert.ok(await inSight(page.locator("#details h2")));
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  },
  { width: 380, height: 700 },
);

pageTest(
  "a thread of the last of six workers shows, with its pid",
  () => pageOf("workers.rbsight"),
  async (page) => {
    await page.locator("#timeline").scrollIntoViewIfNeeded();
    await page.selectOption("#thread", { label: "tp 59 · 106" });
    assert.deepEqual(await methods(page), ["Worker5#serve"]);
    const row = page.locator("#tracks [aria-pressed=true]");
    assert.deepEqual([await row.innerText(), await inSight(row)], ["tp 59 · 106", true]);
    assert.equal(
      await colorAt(page.locator(".track:has([aria-pressed=true]) canvas"), 0.05, 9),
      await color(page, "ruby"),
    );
  },
);

pageTest(
  "a selection moves nothing at 1280 px, and a drag outlasts a live update",
  () => serve("server.rbsight"),
  async (page) => {
    const places = () =>
      Promise.all(
        ["#tracks", "#flame", "#methods"].map((id) =>
          page.locator(id).evaluate((node) => node.getBoundingClientRect().top + scrollY),
        ),
      );
    const before = await places();
    await drag(page, 0.2, 0.3);
    await page.selectOption("#thread", { label: "web 1" });
    await page.selectOption("#label", { label: "GET /slow" });
    await page.click("#slowest");
    assert.deepEqual(await places(), before);
    await page.click("#reset");

    const box = await page.locator("#ruler").evaluate((node) => node.getBoundingClientRect().toJSON());
    await page.mouse.move(box.x + 0.2 * box.width, box.y + 30);
    await page.mouse.down();
    await page.mouse.move(box.x + 0.5 * box.width, box.y + 30);
    const update = page.waitForResponse(/data$/);
    appendFileSync("server.rbsight", readFileSync("lock.rbsight"));
    await (await update).finished();
    await page.waitForTimeout(300);
    assert.ok(await page.isVisible("#selection"));
    await page.mouse.up();
    await page.locator("#facts", { hasText: "20.0 s" }).waitFor();
    assert.match(await text(page, "#range"), /^(2.0|1.99|2.00|2.01) s – (5.0|4.99|5.00|5.01) s/);
  },
);

pageTest(
  "a day has clock times and a heat map, and a zoom reads its detail",
  () => serve("day"),
  async (page) => {
    assert.equal(await text(page, "#zone"), "2026-12-25 IST");
    assert.deepEqual(
      (await texts(page, "#ruler span")).filter((tick) => /^(06:00|18:00|12-26)$/.test(tick)),
      ["06:00", "18:00", "12-26"],
    );
    /** @type {(name: string, hour: number) => Promise<string>} */
    const heat = (name, hour) => colorAt(track(page, name), (hour + 0.01) / 23.02, 7);
    assert.deepEqual(
      [await heat("GET /a", 6), await heat("GET /a", 18), await heat("GET /b", 18)],
      [await color(page, "idle"), await color(page, "gvl"), await color(page, "idle")],
    );
    const whole = await text(page, "#total");
    await drag(page, 0.935, 0.975);
    await page.click("#zoom-in");
    await page.locator("#notes:not(:has-text('summed'))").waitFor({ state: "attached" });
    assert.equal(await text(page, "#total"), "30.0 s");
    assert.ok(await track(page, "requests").isVisible());
    await page.click("#zoom-out");
    assert.equal(await text(page, "#total"), whole);

    await page.getByRole("button", { name: "Compare before and after" }).click();
    await page.locator("#change h3").waitFor();
    assert.match(
      await text(page, "#change"),
      /^Wall time per request: 100 ms before, 250 ms after .* GET \/a.* Rates#fetch/,
    );
  },
);

pageTest(
  "a comparison has diff's numbers, and colours the flame graph by them",
  () => written("diff", "before.rbsight", "after.rbsight"),
  async (page) => {
    assert.equal(await text(page, "#change h3"), "CPU time: 6.00 s before, 7.00 s after (+17%)");
    const values = await page
      .locator("#change [data-value]")
      .evaluateAll((cells) => cells.map((cell) => Math.round(Number(cell.getAttribute("data-value")))));
    const { methods: changes } = json("diff", "before.rbsight", "after.rbsight");
    assert.deepEqual(
      values,
      changes
        .slice(0, 2)
        .flatMap((/** @type {any} */ row) =>
          [row.before, row.after, row.change, row.noise].map((seconds) => Math.round(seconds * 1e9)),
        ),
    );
    const [grew, shrank] = await Promise.all(
      [0.5, 0.99].map((x) => colorAt(page.locator("#flame-canvas"), x, 45)),
    );
    assert.ok(grew.slice(1, 3) > grew.slice(5) && shrank.slice(1, 3) < shrank.slice(5), `${grew} ${shrank}`);
    await clickFlame(page, 0.5, 2);
    assert.match(await text(page, "#flame-status"), /^Page#render .* 2.00 s before, 6.00 s after/);
  },
);

pageTest(
  "the parts of the RSS, holders and requires are the report's, and stay text",
  () => pageOf("boot.rbsight"),
  async (page) => {
    assert.equal(
      await text(page, "#rss-parts tbody tr"),
      "100 MB 40.0 MB 30.0 MB 10.0 MB – 15.0 MB – 5.00 MB 100 ruby app.rb",
    );
    assert.match(
      await hoverTrack(page, "Parts of the RSS", 0.5),
      /100 MB Other 5.00 MB .* Ruby heap 40.0 MB/,
    );
    const { holders } = json("report", "boot.rbsight");
    assert.ok(holders.some((/** @type {any} */ { path }) => path.includes("<img src=x")));
    assert.deepEqual(
      await page.locator("#holders .code").allTextContents(),
      holders.map((/** @type {any} */ { path }) => path),
    );
    assert.match(await text(page, "#holders tbody tr"), /^30.0 MB /);
    await page.selectOption("#metric", "retained-bytes");
    await clickFlame(page, 0.5, 2);
    assert.match(await text(page, "#flame-status"), /<img src=x.* 30.0 MB/);

    assert.equal((await texts(page, "#requires tbody tr")).length, 2);
    await page.getByRole("button", { name: "sdk.rb" }).click();
    assert.deepEqual(await page.locator("#requires .code").allTextContents(), [
      "boot.rb",
      "sdk-1.0.0/lib/sdk.rb",
      "</script><img src=x onerror=alert(1)>.rb",
    ]);
    assert.match(await text(page, "#requires tbody tr:nth-child(2)"), /^3.00 s75.0% 2.90 s72.5% /);
    assert.equal(await page.locator("img").count(), 0);
  },
);

pageTest(
  "requests that wait longer are compared by wall time",
  () => written("diff", "before-requests.rbsight", "after-requests.rbsight"),
  async (page) => {
    assert.match(
      await text(page, "#change"),
      /^Wall time per request: 20.0 ms before, 60.0 ms after .*20 requests of 20.0 ms, then 20 of 60.0 ms/,
    );
  },
);

pageTest(
  "a profile without time opens on what it has",
  () => pageOf("objects.rbsight"),
  async (page) => {
    assert.deepEqual(
      [await page.inputValue("#metric"), await text(page, "#total")],
      ["heap-bytes", "5.00 kB"],
    );
  },
);
