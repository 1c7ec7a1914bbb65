// Keeps the simulator in step with the page, even after it has been stopped and has forgotten all.

import { get, set } from "idb-keyval";

import { Refused, Simulator } from "./simulator";
import type { Job, Run, Sizes } from "./types";

const KEPT_MODEL = "ipusim playground: model";

export class Session {
  #simulator = new Simulator(() => {
    this.#opened = undefined;
    this.#loaded = undefined;
  });
  #model: File | undefined;
  #opened: File | undefined;
  /** The job whose run the page shows, and the one whose run the simulator has. */
  #shown: Job | undefined;
  #loaded: Job | undefined;

  call: Simulator["call"] = (method, ...values) => this.#simulator.call(method, ...values);

  get isBusy(): boolean {
    return this.#simulator.isBusy;
  }

  stop(): void {
    this.#simulator.stop();
  }

  /** The browser keeps the model for a reload, if it has room. It is never sent anywhere. */
  useModel(file: File): void {
    this.#model = file;
    set(KEPT_MODEL, file).catch(() => undefined);
  }

  async #open({ name, scenario }: Job): Promise<void> {
    if (scenario !== null) return;
    this.#model ??= await get<File>(KEPT_MODEL).catch(() => undefined);
    const model = this.#model;
    if (model?.name !== name) {
      const message = `A link holds a model's settings, and never the model. Open \`${name}\` to see its cost.`;
      throw new Refused({ message, line: null });
    }
    if (this.#opened === model) return;
    this.#opened = undefined;
    this.#loaded = undefined;
    await this.call("open", name, model);
    this.#opened = model;
  }

  async sizes(job: Job): Promise<Sizes> {
    await this.#open(job);
    return this.call("sizes", job);
  }

  async run(job: Job): Promise<Run> {
    await this.#open(job);
    const run = await this.call("run", job);
    this.#shown = job;
    this.#loaded = job;
    return run;
  }

  /** Asks about the run that the page shows. */
  about: Simulator["call"] = async (method, ...values) => {
    if (this.#shown && this.#loaded !== this.#shown) await this.run(this.#shown);
    return this.call(method, ...values);
  };
}
