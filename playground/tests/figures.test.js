// A browser's `usize` has 32 bits. Its profiles must still be the command's, whatever their sizes.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Simulator, initSync } from "../generated/simulator.js";
import { ROOT, ipusim } from "./browser.js";

initSync({ module: readFileSync(new URL("../generated/simulator_bg.wasm", import.meta.url)) });

const CASES = [
  ["examples/sort.toml", { dim: "rows=65536", algo: "sort=bitonic", ipus: "16" }],
  ["examples/top_k.toml", { dim: "classes=4000000" }],
  ["examples/median.toml", {}],
  ["examples/mean.toml", {}],
  ["examples/expand.toml", {}],
  ["examples/bucketize.toml", { dim: "elements=1000000000" }],
  ["examples/matmul_top_k.toml", { precision: "f16" }],
  ["examples/layers.toml", { dim: "width=16384", train: "adam" }],
  ["examples/layers.toml", { ipus: "8", replicas: "2", pipeline: "4096", train: "sgd" }],
  ["src/learn/lessons/bert.toml", { dim: "batch=512", precision: "f16" }],
];

/** The profile, whether or not the run fits. */
function commandsProfile(words) {
  try {
    return JSON.parse(ipusim("run", ...words, "--cost-only", "--json"));
  } catch (error) {
    return JSON.parse(error.stdout);
  }
}

for (const [name, given] of CASES) {
  const options = Object.entries(given);
  const words = [name, ...options.map(([option, value]) => `--${option}=${value}`)];
  test(words.join(" "), () => {
    const job = { name, scenario: readFileSync(ROOT + name, "utf8"), options, paintings: [] };
    const { profile } = JSON.parse(new Simulator().run(JSON.stringify(job)));
    assert.deepEqual(profile, commandsProfile(words));
  });
}

test("a model whose weights are 4 GiB each has a report with remedies", () => {
  const name = "examples/layers.toml";
  const options = [["dim", "width=32768"]];
  const job = { name, scenario: readFileSync(ROOT + name, "utf8"), options, paintings: [] };
  const simulator = new Simulator();
  simulator.run(JSON.stringify(job));
  assert.ok(simulator.report("").includes("What may make it fit"));
});
