// Runs the simulator away from the page, so that the page stays alive and can end a long run.

import load, { Simulator } from "../generated/simulator.js";
import type { Refusal, Reply, Request } from "./types";

const started = load({ module_or_path: new URL("simulator_bg.wasm", import.meta.url) }).then(
  () => new Simulator(),
);

async function argument(value: unknown): Promise<unknown> {
  if (value instanceof Blob) return new Uint8Array(await value.arrayBuffer());
  return typeof value === "object" ? JSON.stringify(value) : value;
}

function refusalOf(thrown: unknown): Refusal {
  if (typeof thrown === "string") return JSON.parse(thrown) as Refusal;
  console.error(thrown);
  const message =
    "The simulator could not finish this in the browser, where it has at most 4 GiB of memory. " +
    "Try smaller sizes, or the ipusim command, which has no such limit.";
  return { message, line: null, isFatal: true };
}

async function answer({ id, method, values }: Request): Promise<Reply> {
  try {
    const simulator = await started;
    const call = simulator[method] as (...given: unknown[]) => string;
    return { id, json: call.apply(simulator, await Promise.all(values.map(argument))) };
  } catch (thrown) {
    return { id, refusal: refusalOf(thrown) };
  }
}

// Requests are answered in order, even though reading a model takes a while.
let queue = Promise.resolve();
self.addEventListener("message", ({ data }: MessageEvent<Request>) => {
  queue = queue.then(async () => self.postMessage(await answer(data), {}));
});
