// A whole as a bar of its parts, with a legend.

import { make } from "./dom";
import { bytes } from "./format";
import type { MemoryByKind, Profile } from "./types";

interface Part {
  label: string;
  /** The style sheet's name for it. */
  colour: string;
  size: number;
}

const KINDS: Record<keyof MemoryByKind, string> = {
  weights: "weights",
  optimizer: "optimiser",
  state: "state",
  activations: "activations",
  scratch: "scratch",
  exchange_code: "exchange code",
  code: "code",
  reserve: "reserve",
};

function bar(parts: Part[], format: (size: number) => string): HTMLElement[] {
  const own = ({ colour }: Part) => `--own: var(--${colour})`;
  const piece = (part: Part) => make("i", { style: `${own(part)}; flex-grow: ${part.size}` });
  const key = (part: Part) =>
    make("span", { className: "key", style: own(part) }, `${part.label} ${format(part.size)}`);
  return [
    make("div", { className: "bar" }, ...parts.map(piece)),
    make("div", { className: "legend" }, ...parts.map(key)),
  ];
}

export function cyclesBar({ totals }: Profile): HTMLElement[] {
  const phases = {
    compute: totals.compute_cycles,
    exchange: totals.exchange_cycles - totals.stream_cycles,
    ...(totals.stream_cycles > 0 && { stream: totals.stream_cycles }),
    sync: totals.sync_cycles,
  };
  const parts = Object.entries(phases).map(([label, size]) => ({ label, colour: label, size }));
  return bar(parts, (cycles) => `${Math.round((100 * cycles) / Math.max(totals.cycles, 1))}%`);
}

export function memoryBar(byKind: MemoryByKind): HTMLElement[] {
  const parts = Object.entries(KINDS).map(([kind, label]) => ({
    label,
    colour: kind.replace("_", "-"),
    size: byKind[kind as keyof MemoryByKind],
  }));
  return bar(
    parts.filter(({ size }) => size > 0),
    bytes,
  );
}
