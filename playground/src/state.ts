// All that the user has chosen. The page's address holds it, so a link or a reload brings it back.

import type { Catalogue, Job, Option, Painting } from "./types";

const KINDS = ["example", "lesson", "model"] as const;

export interface State {
  kind: (typeof KINDS)[number];
  /** That of the example, the lesson or the model's file. */
  name: string;
  /** The scenario's text, if it has been edited. */
  edited: string | null;
  options: Option[];
  paintings: Painting[];
}

/** Where the chip has got to. */
export interface Bookmark {
  frame: number;
  tile: number | undefined;
}

const LAST_ADDRESS = "ipusim playground: last address";

export function fresh(kind: State["kind"], name: string): State {
  return { kind, name, edited: null, options: [], paintings: [] };
}

function paintingText({ tensor, shape, cells }: Painting): string {
  return `${shape.join("x")}:${cells.map((row) => row.join(".")).join("_")}:${tensor}`;
}

function paintingOf(text: string): Painting[] {
  const [, shape, cells, tensor] = /^((?:\d+x?)*):([\d._]+):(.+)$/s.exec(text) ?? [];
  if (shape === undefined || cells === undefined || tensor === undefined) return [];
  const sizes = shape.split("x").filter(Boolean).map(Number);
  return [
    { tensor, shape: sizes, cells: cells.split("_").map((row) => row.split(".").map(Number)) },
  ];
}

export function addressOf(state: State, { frame, tile }: Bookmark): string {
  const parts = new URLSearchParams({ [state.kind]: state.name });
  for (const [name, value] of state.options) parts.append(`--${name}`, value);
  for (const painting of state.paintings) parts.append("paint", paintingText(painting));
  if (frame > 0) parts.set("step", String(frame + 1));
  if (tile !== undefined) parts.set("tile", String(tile));
  if (state.edited !== null) parts.set("scenario", state.edited);
  return `#${parts}`;
}

export function readAddress(address: string): { state: State; bookmark: Bookmark } | undefined {
  const parts = new URLSearchParams(address.slice(1));
  const kind = KINDS.find((each) => parts.has(each));
  if (!kind) return undefined;
  const whole = (key: string) =>
    /^\d+$/.test(parts.get(key) ?? "") ? Number(parts.get(key)) : undefined;
  const options = [...parts].filter(([key]) => key.startsWith("--"));
  const state = {
    ...fresh(kind, parts.get(kind) ?? ""),
    edited: parts.get("scenario"),
    options: options.map(([key, value]): Option => [key.slice(2), value]),
    paintings: parts.getAll("paint").flatMap(paintingOf),
  };
  return { state, bookmark: { frame: Math.max((whole("step") ?? 1) - 1, 0), tile: whole("tile") } };
}

/** Shows an address, as a new entry in the history or in place of the last. */
export function keepAddress(address: string, isNew: boolean): void {
  try {
    localStorage.setItem(LAST_ADDRESS, address);
  } catch {
    // A private window may keep nothing, and the address still holds the work.
  }
  history[isNew ? "pushState" : "replaceState"](null, "", address);
}

export function lastAddress(): string {
  try {
    return localStorage.getItem(LAST_ADDRESS) ?? "";
  } catch {
    return "";
  }
}

/** The text of an example or a lesson before any edit, if there is one of that name. */
export function originalOf({ kind, name }: State, catalogue: Catalogue): string | undefined {
  const list = kind === "lesson" ? catalogue.lessons : catalogue.examples;
  return list.find((each) => each.name === name)?.scenario;
}

export function jobOf(state: State, catalogue: Catalogue): Job {
  const { kind, name, edited, options, paintings } = state;
  if (kind === "model") return { name, scenario: null, options, paintings };
  return {
    name: `${name}.toml`,
    scenario: edited ?? originalOf(state, catalogue) ?? "",
    options,
    paintings,
  };
}
