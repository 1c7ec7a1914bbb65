import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { cycles, openBrowser, press, sees } from "./browser.js";

const browser = await openBrowser("firefox");
const folder = mkdtempSync(`${tmpdir()}/playground-`);
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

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

  writeFileSync(`${folder}/report.html`, report);
  const alone = await browser.page(pathToFileURL(`${folder}/report.html`));
  await sees(alone, "body", "Timeline");
  assert.ok(await alone.$eval("canvas", (canvas) => canvas.width > 0));
  assert.deepEqual(alone.faults, []);
});
