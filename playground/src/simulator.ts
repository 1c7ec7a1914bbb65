// The page's side of the worker.

import type { Methods, Refusal, Reply, Request } from "./types";

/** Bad input, with the command's message. */
export class Refused extends Error {
  readonly line: number | null;

  constructor({ message, line }: Refusal) {
    super(message);
    this.line = line;
  }
}

/** The call was ended by `stop`, or made needless by a later one. */
export class Stopped extends Error {}

interface Waiting {
  resolve(json: string): void;
  reject(error: Error): void;
}

export class Simulator {
  #worker: Worker | undefined;
  #waiting = new Map<number, Waiting>();
  #nextId = 0;
  #onReset: () => void;

  /** `onReset` is called when the simulator has forgotten its model and its last run. */
  constructor(onReset: () => void) {
    this.#onReset = onReset;
  }

  get isBusy(): boolean {
    return this.#waiting.size > 0;
  }

  async call<Name extends keyof Methods>(
    method: Name,
    ...values: Parameters<Methods[Name]>
  ): Promise<ReturnType<Methods[Name]>> {
    const request: Request = { id: this.#nextId++, method, values };
    const json = await new Promise<string>((resolve, reject) => {
      this.#waiting.set(request.id, { resolve, reject });
      (this.#worker ??= this.#start()).postMessage(request, []);
    });
    return JSON.parse(json) as ReturnType<Methods[Name]>;
  }

  /** Ends whatever is running. A worker cannot be interrupted, so the next call starts another. */
  stop(why: Error = new Stopped()): void {
    this.#worker?.terminate();
    this.#worker = undefined;
    for (const { reject } of this.#waiting.values()) reject(why);
    this.#waiting.clear();
    this.#onReset();
  }

  #start(): Worker {
    const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    worker.addEventListener("message", ({ data }: MessageEvent<Reply>) => {
      const waiting = this.#waiting.get(data.id);
      this.#waiting.delete(data.id);
      if ("json" in data) return waiting?.resolve(data.json);
      waiting?.reject(new Refused(data.refusal));
      if (data.refusal.isFatal) this.stop();
    });
    worker.addEventListener("error", () => {
      const message = "The simulator could not be loaded. Serve this folder over HTTP, and reload.";
      this.stop(new Refused({ message, line: null }));
    });
    return worker;
  }
}
