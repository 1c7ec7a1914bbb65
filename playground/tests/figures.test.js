// A browser's `usize` has 32 bits. Its profiles must still be the command's, whatever their sizes.

import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { resolve } from "node:path";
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
  [
    "examples/layers.toml",
    {
      dim: "width=16384",
      replicas: "4",
      train: "lamb",
      "shard-optimizer": "on",
      offload: "optimizer",
    },
  ],
  ["examples/layers.toml", { dim: "width=32768", tiles: "2", replicas: "2", train: "momentum" }],
  ["examples/decoder.toml", {}],
  ["examples/decoder.toml", { prompt: "32", "tensor-parallel": "2", offload: "weights" }],
  ["examples/decoder.toml", { prompt: "8", context: "4096", batch: "1024", tiles: "1472" }],
];

/** A table of 4 GiB, of which a step reads and trains a few rows. */
const EMBEDDING = `inputs.ids = { dtype = "i32", shape = [4096] }
inputs.table = { dtype = "f32", shape = [1048576, 1024], weight = true }
[[ops]]
type = "Gather"
inputs = ["table", "ids"]
outputs = ["rows"]
`;

/** The command's JSON, whether or not the run fits. */
function commandsJson(...words) {
  try {
    return JSON.parse(ipusim(...words, "--json"));
  } catch (error) {
    return JSON.parse(error.stdout);
  }
}

function compare(name, given) {
  const options = Object.entries(given);
  const words = [name, ...options.map(([option, value]) => `--${option}=${value}`)];
  const job = { name, scenario: readFileSync(resolve(ROOT, name), "utf8"), options, paintings: [] };
  const { profile, generation } = JSON.parse(new Simulator().run(JSON.stringify(job)));
  if (given.prompt === undefined) {
    assert.deepEqual(profile, commandsJson("run", ...words, "--cost-only"));
  } else {
    assert.deepEqual(generation, commandsJson("generate", ...words));
    assert.deepEqual(profile, generation.decode);
  }
}

for (const [name, given] of CASES) {
  test(`${name} ${JSON.stringify(given)}`, () => compare(name, given));
}

test("an embedding of 4 GiB is looked up and trained", (context) => {
  const folder = mkdtempSync(`${tmpdir()}/playground-`);
  context.after(() => rmSync(folder, { recursive: true }));
  writeFileSync(`${folder}/embedding.toml`, EMBEDDING);
  compare(`${folder}/embedding.toml`, {});
  compare(`${folder}/embedding.toml`, { train: "sgd" });
});

test("a model whose weights are 4 GiB each has a report with remedies", () => {
  const name = "examples/layers.toml";
  const options = [["dim", "width=32768"]];
  const job = { name, scenario: readFileSync(ROOT + name, "utf8"), options, paintings: [] };
  const simulator = new Simulator();
  simulator.run(JSON.stringify(job));
  assert.ok(simulator.report("").includes("What may make it fit"));
});
