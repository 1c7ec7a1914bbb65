// Serves the built site, and opens it in a browser.

import { execFileSync } from "node:child_process";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import { fileURLToPath } from "node:url";

import puppeteer from "puppeteer-core";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".css": "text/css",
  ".wasm": "application/wasm",
};
/** The site must work from any folder. */
const FOLDER = "/some/folder/";
const WAITING = { polling: 50, timeout: 60_000 };

/** Runs the command that `cargo build` made, or the one that IPUSIM names. */
export function ipusim(...words) {
  const program = process.env.IPUSIM ?? `${ROOT}target/debug/ipusim`;
  return execFileSync(program, words, { cwd: ROOT, encoding: "utf8", maxBuffer: 1 << 28 });
}

export function cycles(...words) {
  const profile = JSON.parse(ipusim("run", ...words, "--cost-only", "--json"));
  return profile.schedule.elapsed_cycles.toLocaleString("en-US");
}

/** `kind` is `chrome` or `firefox`. */
export async function openBrowser(kind) {
  const server = createServer(async (request, response) => {
    const name = request.url.replace(FOLDER, "") || "index.html";
    const contents = await readFile(`${ROOT}playground/dist/${name}`).catch(() => undefined);
    response.writeHead(contents ? 200 : 404, {
      "content-type": TYPES[extname(name)] ?? "text/plain",
    });
    response.end(contents);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const site = `http://127.0.0.1:${server.address().port}${FOLDER}`;

  const find =
    kind === "firefox" ? "command -v firefox-esr || command -v firefox" : "command -v chromium";
  const executablePath = execFileSync("sh", ["-c", find], { encoding: "utf8" }).trim();
  // Chromium has no sandbox for root.
  const args = kind === "chrome" && process.getuid?.() === 0 ? ["--no-sandbox"] : [];
  const browser = await puppeteer.launch({ browser: kind, executablePath, args });

  return {
    site,
    /** A page whose `faults` are its exceptions, and its requests to anywhere else. */
    async page(address, viewport = { width: 1440, height: 900 }) {
      const page = await (await browser.createBrowserContext()).newPage();
      page.faults = [];
      page.on("pageerror", (error) => page.faults.push(String(error)));
      page.on("request", (request) => {
        if (request.url().startsWith("http") && !request.url().startsWith(site))
          page.faults.push(request.url());
      });
      await page.setViewport(viewport);
      await page.goto(new URL(address, site).href);
      return page;
    },
    async close() {
      await browser.close();
      server.close();
    },
  };
}

/** Waits until an element that is showing holds this text. */
export async function sees(page, selector, text) {
  const holds = (where, wanted) =>
    [...document.querySelectorAll(where)].some(
      (element) => element.checkVisibility() && element.textContent.includes(wanted),
    );
  await page.waitForFunction(holds, WAITING, selector, text).catch(async () => {
    const found = await page.$$eval(selector, (all) => all.map((element) => element.textContent));
    const start = JSON.stringify(found).slice(0, 200);
    throw new Error(`${selector} never had "${text}", but ${start}`);
  });
}

/** Finds a button and clicks it in one go, since the page may replace it at any time. */
export async function press(page, label) {
  const click = (wanted) => {
    const found = [...document.querySelectorAll("button")].find(
      (button) => button.checkVisibility() && button.textContent.includes(wanted),
    );
    found?.click();
    return Boolean(found);
  };
  await page.waitForFunction(click, WAITING, label).catch((cause) => {
    throw new Error(`no button ever had "${label}"`, { cause });
  });
}

/** Replaces what a field holds, as typing does. */
export async function enter(page, selector, text) {
  await page.$eval(selector, (field) => (field.focus(), field.select()));
  await page.keyboard.type(text);
  await page.keyboard.press("Enter");
}
