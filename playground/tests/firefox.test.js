import assert from "node:assert/strict";
import { after, test } from "node:test";

import { cycles, openBrowser, press, sees } from "./browser.js";

const browser = await openBrowser("firefox");
after(() => browser.close());

test("Firefox costs an example, plays it, and draws its report", async () => {
  const page = await browser.page("#example=layers&--ipus=2&--pipeline=4");
  await sees(
    page,
    "#cost strong",
    cycles("examples/layers.toml", "--ipus", "2", "--pipeline", "4"),
  );
  await page.select("#speed", "25");
  await sees(page, "#step", "Step 3 of");
  await press(page, "Report");
  const frame = await page.waitForSelector("#result iframe");
  const report = await frame.evaluate((element) => element.srcdoc);
  assert.deepEqual(page.faults, []);

  const alone = await browser.page("missing");
  await alone.setContent(report);
  await sees(alone, "body", "Timeline");
  assert.ok(await alone.$eval("canvas", (canvas) => canvas.width > 0));
  assert.deepEqual(alone.faults, []);
});
