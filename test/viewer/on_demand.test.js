// on_demand_test.rb starts the application and runs this. Each of its requests waits for 150 ms.

import assert from "node:assert/strict";
import { test } from "node:test";
import { methods, pageTest, text } from "./steps.js";

const address = process.env.RBSIGHT_APPLICATION;

test("the application has a policy that forbids the page", async () => {
  const { headers } = await fetch(`${address}/plain`);
  assert.equal(headers.get("content-security-policy"), "default-src 'self'");
});

const OUTCOMES = {
  each: "status 200",
  callable: "status 200",
  live: "status 200",
  raising: "raised KeyError at shop.rb:21",
  failing: "status 500",
};

for (const [name, outcome] of Object.entries(OUTCOMES))
  pageTest(
    name,
    () => `${address}/${name}?rbsight`,
    async (page) => {
      assert.equal(await text(page, "#title"), `GET /${name} · ${outcome}`);
      await page.selectOption("#metric", "wall");
      await page.fill("#search", "Object#slowly");
      assert.deepEqual(await methods(page), ["Object#slowly"]);
      // A timer never ends early, but the first and last moments of a wait may be another frame's.
      assert.ok(
        Number(await page.locator("#methods [data-value]").nth(1).getAttribute("data-value")) > 100e6,
      );
    },
  );
