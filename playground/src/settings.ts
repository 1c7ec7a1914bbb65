// The machine, the dimensions and every other option.

import { byId, fill, make } from "./dom";
import type { Option, Profile, Sizes } from "./types";
import { including, optionsOf, valueOf, without, wordsOf, written } from "./words";

/** A first size for a model's dimension, by the names that exporters use. The form shows it. */
export function likelySize(name: string): number {
  if (/batch|past/i.test(name)) return 1;
  if (/seq|length|token/i.test(name)) return 128;
  if (/height|width/i.test(name)) return 224;
  return /channel/i.test(name) ? 3 : 1;
}

/** The first sizes of a language model with a cache. */
export const LIKELY_SERVING: Option[] = [
  ["context", "64"],
  ["prompt", "16"],
];

/** A context takes the place of the dimensions, and a batch and a prompt mean nothing without one. */
function withContext(options: Option[], tokens: string): Option[] {
  const replaced = tokens ? ["dim"] : ["batch", "prompt"];
  return options.filter(([name]) => !replaced.includes(name));
}

type Field = HTMLInputElement | HTMLSelectElement;

export class Settings {
  #form = byId("settings", HTMLFormElement);
  #dims = byId("dims", HTMLElement);
  #line = byId("options", HTMLInputElement);
  #options: Option[] = [];
  #dimsShown = "";

  constructor(onChange: (options: Option[]) => void, onMistake: (error: unknown) => void) {
    this.#form.addEventListener("submit", (event) => event.preventDefault());
    this.#form.addEventListener("change", ({ target }) => {
      try {
        onChange(
          target === this.#line
            ? optionsOf(wordsOf(this.#line.value))
            : this.#after(target as Field),
        );
      } catch (error) {
        onMistake(error);
      }
    });
  }

  /** A field that is left empty takes its option away. */
  #after({ name, value, dataset }: Field): Option[] {
    const option: Option = [name, dataset.key === undefined ? value : `${dataset.key}=${value}`];
    const options = name === "context" ? withContext(this.#options, value) : this.#options;
    return value ? including(options, [option]) : without(options, [option]);
  }

  show(options: Option[]): void {
    this.#options = options;
    this.#line.value = written(options);
    for (const field of this.#form.querySelectorAll<Field>("[name]")) {
      field.value = valueOf(options, field.name, field.dataset.key) ?? "";
    }
  }

  showSizes({ dims, has_cache }: Sizes): void {
    byId("serving", HTMLElement).hidden = !has_cache;
    // Making the fields again would take the keyboard's focus from them.
    if (JSON.stringify(dims) === this.#dimsShown) return;
    this.#dimsShown = JSON.stringify(dims);
    const field = ([name, size]: [string, number | null]) => {
      const value = valueOf(this.#options, "dim", name) ?? "";
      const properties = {
        type: "number",
        name: "dim",
        min: "0",
        value,
        placeholder: String(size ?? ""),
      };
      return make(
        "label",
        {},
        make("span", {}, name),
        make("input", { ...properties, attributes: { "data-key": name } }),
      );
    };
    fill(this.#dims, ...dims.map(field));
  }

  /** An empty field shows what the run had in its place. */
  showDefaults({ target, settings }: Profile): void {
    const actual = {
      target: target.name,
      tiles: target.total_tiles / target.ipus,
      ipus: target.ipus,
      precision: settings.precision,
      train: settings.train ?? "none",
      context: settings.context ?? "",
      batch: settings.context === null ? "" : (settings.batch ?? 1),
    };
    for (const [name, value] of Object.entries(actual)) {
      const field = this.#form.querySelector(`[name="${name}"]`);
      const isSet = valueOf(this.#options, name) !== undefined;
      if (field instanceof HTMLInputElement) field.placeholder = isSet ? "" : String(value);
      else field?.firstElementChild?.replaceChildren(isSet ? "default" : `${value} (default)`);
    }
  }
}
