// The profile, the advice, the report and the command that gives them.

import { button, byId, download, fill, make, prose } from "./dom";
import type { Advice, Job, Option, Run } from "./types";
import { commandFor, optionsOf } from "./words";

/** Each call gives nothing if it was stopped or refused, which the page has then said. */
export interface Desk {
  advise(): Promise<Advice[] | undefined>;
  report(command: string): Promise<string | undefined>;
  explain(name: string): Promise<string | undefined>;
  apply(added: Option[], removed: Option[]): void;
}

export class Results {
  #desk: Desk;
  #tabs = [...byId("tabs", HTMLElement).querySelectorAll("button")];
  #panel = byId("result", HTMLElement);
  #last: { run: Run; job: Job } | undefined;
  #tab = "profile";
  /** It tells an answer that is still wanted from one that has been overtaken. */
  #turn = 0;

  constructor(desk: Desk) {
    this.#desk = desk;
    for (const tab of this.#tabs) {
      tab.addEventListener("click", () => {
        this.#tab = tab.value;
        void this.#fill();
      });
    }
    byId("copy-command", HTMLButtonElement).addEventListener("click", ({ target }) => {
      void copy(byId("command", HTMLElement).textContent, target as HTMLElement);
    });
    byId("save-scenario", HTMLButtonElement).addEventListener("click", () => {
      if (this.#last?.job.scenario)
        download(this.#last.job.name, this.#last.job.scenario, "text/plain");
    });
  }

  show(run: Run, job: Job): void {
    this.#last = { run, job };
    byId("command", HTMLElement).textContent = commandFor(job);
    byId("save-scenario", HTMLElement).hidden = job.scenario === null;
    void this.#fill();
  }

  async #fill(): Promise<void> {
    if (!this.#last) return;
    const { run, job } = this.#last;
    const turn = ++this.#turn;
    for (const tab of this.#tabs) tab.ariaPressed = String(tab.value === this.#tab);
    if (this.#tab === "profile")
      return fill(this.#panel, make("pre", { tabIndex: 0 }, run.summary));
    if (this.#tab === "explain") return fill(this.#panel, ...this.#explainer(run));
    const isAdvice = this.#tab === "advice";
    fill(
      this.#panel,
      make("p", { className: "note" }, isAdvice ? "Trying single changes…" : "Drawing the report…"),
    );
    const contents = await (isAdvice ? this.#advice() : this.#report(job));
    if (isAdvice && run.generation)
      contents?.unshift(
        make("p", { className: "note" }, "These are tried on a decoding step alone."),
      );
    if (turn === this.#turn)
      fill(this.#panel, ...(contents ?? [button("Try again", () => void this.#fill())]));
  }

  async #advice(): Promise<HTMLElement[] | undefined> {
    const all = await this.#desk.advise();
    if (all?.length === 0)
      return [make("p", {}, "No single change that was tried makes it fit or run faster.")];
    return all?.map(({ text, options, replaces }) => {
      const apply = button("Apply", () =>
        this.#desk.apply(optionsOf(options), optionsOf(replaces)),
      );
      return make("p", { className: "advice" }, make("span", {}, ...prose(text)), apply);
    });
  }

  async #report(job: Job): Promise<HTMLElement[] | undefined> {
    const page = await this.#desk.report(`${commandFor(job)} --html report.html`);
    if (page === undefined) return undefined;
    // Without a base of its own, the report's links would lead to the playground's address.
    const srcdoc = page.replace("<head>", '<head><base href="about:srcdoc">');
    const frame = make("iframe", {
      title: "The report",
      attributes: { sandbox: "allow-scripts", allow: "clipboard-write *", srcdoc },
    });
    return [
      make(
        "p",
        {},
        button("Save the report", () => download("report.html", page, "text/html")),
      ),
      frame,
    ];
  }

  #explainer({ outline, profile }: Run): HTMLElement[] {
    const ops = new Set(outline.frames.flatMap(({ op }) => op ?? []));
    const group = (label: string, kind: string, names: string[]) =>
      make(
        "optgroup",
        { label },
        ...names.map((name) => make("option", { value: `${kind}:${name}` }, name)),
      );
    const choice = make(
      "select",
      {},
      group("Ops", "op", [...ops]),
      group(
        "Inputs",
        "tensor",
        profile.inputs.map(({ name }) => name),
      ),
    );
    const text = make("pre", { tabIndex: 0 });
    const explain = async () => {
      const name = choice.value;
      const words = name && (await this.#desk.explain(name));
      if (name === choice.value) fill(text, words);
    };
    choice.addEventListener("change", () => void explain());
    void explain();
    return [make("label", {}, make("span", {}, "Op or input"), choice), text];
  }
}

/** Copies text, and has the button that asked say how that went. */
export async function copy(text: string, asker: HTMLElement): Promise<void> {
  asker.dataset.label ??= asker.textContent;
  try {
    await navigator.clipboard.writeText(text);
    asker.textContent = "Copied";
  } catch {
    prompt("This browser would not copy it. Copy it from here:", text);
  }
  setTimeout(() => (asker.textContent = asker.dataset.label ?? ""), 1500);
}
