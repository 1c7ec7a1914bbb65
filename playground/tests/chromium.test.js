import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, test } from "node:test";

import { ROOT, cycles, enter, ipusim, openBrowser, press, sees } from "./browser.js";

const browser = await openBrowser("chrome");
const folder = mkdtempSync(`${tmpdir()}/playground-`);
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/** Two rows are added to a bias that one tile holds. */
const SMALL = `tiles = 2
inputs.x = { dtype = "f32", shape = [2, 2], values = [[1, 2], [3, 4]] }
inputs.b = { dtype = "f32", shape = [2], values = [10, 20] }
layouts = { x = "grid:2x1", b = "tile:0" }
[[ops]]
type = "Add"
inputs = ["x", "b"]
outputs = ["y"]
`;
const small = `${folder}/small.toml`;
writeFileSync(small, SMALL);
const SMALL_ADDRESS = `#${new URLSearchParams({ example: "small", scenario: SMALL })}`;

function onPage(name, address, body, viewport) {
  test(name, async () => {
    const page = await browser.page(address, viewport);
    await body(page);
    assert.deepEqual(page.faults, []);
    await page.close();
  });
}

onPage(
  "an example costs what the command says, and a change is set beside it",
  "#example=sort",
  async (page) => {
    const before = cycles("examples/sort.toml");
    await sees(page, "#cost strong", before);
    await page.select("#layout", "linear");
    await sees(page, "#cost strong", cycles("examples/sort.toml", "--layout", "x=linear"));
    await sees(page, "#cost .worse", `from ${before}`);
    await sees(page, "#command", "ipusim run sort.toml --layout x=linear");
    await press(page, "Advice");
    await press(page, "Apply");
    await sees(page, "#cost .better", "less");
    await press(page, "Report");
    const report = await (await page.waitForSelector("#result iframe")).contentFrame();
    await sees(report, "body", "ipusim run sort.toml");
    await report.$eval('nav a[href="#memory"]', (link) => link.click());
    await sees(report, ":target h2", "Memory");
  },
);

onPage(
  "the chip steps through sync, exchange and compute, and shows a tile",
  SMALL_ADDRESS,
  async (page) => {
    await press(page, "sync");
    for (const stage of ["exchange", "compute"]) {
      await page.keyboard.press("l");
      if (stage === "exchange") await page.keyboard.press("l");
      await sees(page, "#stages [aria-pressed=true]", stage);
    }
    await sees(page, ".card:nth-child(2) .written", "1324");
    await sees(page, "#clock", cycles(small));
    await page.click(".card:nth-child(2)");
    await sees(page, "#tile", "2 of 6 have work");
    await sees(page, "#tile tr", "receives8 B");
  },
);

onPage(
  "a mistake is marked on its line, and a reload keeps the edit",
  SMALL_ADDRESS,
  async (page) => {
    await sees(page, "#cost strong", cycles(small));
    await page.click(".cm-line:nth-child(1)");
    await page.keyboard.press("Home");
    await page.keyboard.type("<b>x</b>");
    await sees(page, "#mistake", "small.toml:1:");
    await page.reload();
    await sees(page, ".cm-lintRange-error", "<b>x</b>");
    await page.goto(browser.site);
    await sees(page, ".cm-line", "<b>x</b>tiles");
  },
);

onPage(
  "a painted layout is costed, is in the link, and is saved for the command",
  SMALL_ADDRESS,
  async (page) => {
    await sees(page, "#map-note", "2 × 2");
    await page.click("#paint");
    await page.click("#swatches button:nth-child(2)");
    await page.focus("#map");
    await page.keyboard.press("Space");
    await sees(page, "#command", "x=file:x.layout.json");
    const client = await page.browser().target().createCDPSession();
    await client.send("Browser.setDownloadBehavior", {
      behavior: "allow",
      downloadPath: folder,
      browserContextId: page.browserContext().id,
      eventsEnabled: true,
    });
    const saved = new Promise((resolve) =>
      client.on("Browser.downloadProgress", ({ state }) => state === "completed" && resolve()),
    );
    await press(page, "Save the layout");
    await saved;
    assert.equal(readFileSync(`${folder}/x.layout.json`, "utf8"), "[[[1,2]],[[0,1],[2,4]]]");
    const other = await browser.page(page.url());
    await sees(other, "#cost strong", cycles(small, "--layout", `x=file:${folder}/x.layout.json`));
    await other.close();
  },
);

onPage("a model is costed under its settings, and outlasts a reload", "", async (page) => {
  const model = `${ROOT}tests/formats/model.onnx`;
  await sees(page, "#lesson", "Lesson 1");
  await (await page.$("#file")).uploadFile(model);
  await sees(page, "#cost strong", cycles(model, "--dim", "batch=1"));
  await enter(page, "#dims input", "4096");
  await page.select("[name=precision]", "f16");
  await enter(page, "[name=ipus]", "2");
  const options = "--dim batch=4096 --precision f16 --ipus 2";
  await sees(page, "#command", `ipusim run model.onnx ${options} --cost-only`);
  await page.reload();
  await sees(page, "#cost strong", cycles(model, ...options.split(" ")));
  const stranger = await browser.page(page.url());
  await sees(stranger, "#mistake", "Open model.onnx");
  await stranger.close();
});

onPage("a language model is served as the command says", "#example=decoder", async (page) => {
  const model = "examples/decoder.toml";
  await sees(page, "#cost strong", cycles(model));
  await sees(page, "#cost .key", "state");
  await enter(page, "[name=prompt]", "32");
  await enter(page, "[name=batch]", "4");
  await sees(page, "#command", "ipusim generate decoder.toml --prompt 32 --batch 4");
  const text = ipusim("generate", model, "--prompt", "32", "--batch", "4");
  for (const name of ["Time to the first token", "Tokens a second", "Fullest tile"]) {
    const [, figure] = new RegExp(`${name} +(.+?)  `).exec(text);
    await sees(page, "#cost div", name + figure);
  }
  await sees(page, "#cost .better", "more");
  await press(page, "Report");
  const report = await (await page.waitForSelector("#result iframe")).contentFrame();
  await sees(report, "body", "Time to the first token");
  await enter(page, "[name=prompt]", "256");
  await sees(page, "#mistake", "leaves no room");
});

onPage(
  "a context takes the place of a language model's dimensions",
  `#${new URLSearchParams({
    example: "open",
    scenario: readFileSync(`${ROOT}examples/decoder.toml`, "utf8").replace("context = 256", ""),
    "--dim": "batch=2",
  })}`,
  async (page) => {
    await sees(page, "#dims", "past");
    await enter(page, "[name=context]", "64");
    await sees(page, "#command", "ipusim run open.toml --context 64");
    await sees(page, "#cost strong", cycles("examples/decoder.toml", "--context", "64"));
    assert.equal(await page.$("#dims input"), null);
  },
);

onPage(
  "streaming shows in the cost, on the chip and in a tile",
  "#example=decoder&--offload=weights&--tiles=16",
  async (page) => {
    await sees(page, "#cost .key", "stream");
    await page.focus("#frame");
    await page.keyboard.press("End");
    await page.keyboard.press("Home");
    await sees(page, "#stages [aria-pressed=true]", "stream");
    await sees(page, "#about", "streaming memory");
    await page.click(".card[data-stage=stream]");
    await sees(page, "#tile .key", "code");
    const rows = await page.$$eval("#tile tr", (all) => all.map((row) => row.textContent));
    assert.ok(rows.some((row) => /^streams[1-9]/.test(row)));
  },
);

onPage("a long run can be stopped", "#example=sort", async (page) => {
  await sees(page, "#cost strong", cycles("examples/sort.toml"));
  await enter(page, "#options", "--dim rows=200000 --dim columns=1 --algo sort=edge-swap");
  await press(page, "Stop");
  await sees(page, "#mistake", "stopped");
  await enter(page, "#options", "--tiles 64");
  await sees(page, "#cost strong", cycles("examples/sort.toml", "--tiles", "64"));
});

onPage("a trap gets a plain message, and the next run works", "#example=sort", async (page) => {
  await sees(page, "#cost strong", cycles("examples/sort.toml"));
  await page.workers()[0].evaluate(() => {
    TextDecoder.prototype.decode = () => {
      throw new WebAssembly.RuntimeError("unreachable");
    };
  });
  await enter(page, "#options", "--tiles 32");
  await sees(page, "#mistake", "could not finish this in the browser");
  await enter(page, "#options", "--tiles 64");
  await sees(page, "#cost strong", cycles("examples/sort.toml", "--tiles", "64"));
});

onPage(
  "every lesson's exercise fails, gives its hint before its answer, and then passes",
  "",
  async (page) => {
    const lessons = ipusim("learn")
      .trim()
      .split("\n")
      .map((line) => line.split(" ")[0]);
    await sees(page, "#lesson", "Lesson 1");
    const offered = await page.$$eval("#lessons option:enabled", (all) =>
      all.map(({ value }) => value),
    );
    assert.deepEqual(offered, lessons.slice(0, offered.length));
    for (const [index, lesson] of offered.entries()) {
      if (index > 0) await page.select("#lessons", lesson);
      await sees(page, "#lesson", `Lesson ${index + 1} of`);
      await press(page, "Check");
      await sees(page, ".verdict.worse", " ");
      for (const label of ["Give me a hint", "Tell me the answer", "Show the answer", "Check"])
        await press(page, label);
      await sees(page, ".verdict.better", " ");
    }
  },
);

onPage(
  "a phone shows the whole chip without scrolling sideways, and a tap chooses a tile",
  "#example=mean",
  async (page) => {
    await sees(page, "#step", "Step");
    await page.tap("#field");
    await sees(page, "#tile h2", "Tile ");
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
  },
  { width: 390, height: 844, hasTouch: true, isMobile: true },
);
