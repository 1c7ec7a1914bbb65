// The headline figures, each beside that of the run before.

import { type Child, byId, fill, make } from "./dom";
import { bytes, count, counted, duration } from "./format";
import type { Profile } from "./types";

function change(now: number, was: number | undefined, format: (value: number) => string): Child {
  if (was === undefined) return null;
  if (now === was) return make("span", { className: "change" }, "no change");
  const ratio = Math.max(now, was) / Math.min(now, was);
  const percent = (100 * Math.abs(now - was)) / was;
  let size = ratio < 2 ? `${percent.toFixed(percent < 10 ? 1 : 0)}%` : `${ratio.toFixed(1)}×`;
  if (!Number.isFinite(ratio)) size = "";
  const className = `change ${now < was ? "better" : "worse"}`;
  return make("span", { className }, `${size} ${now < was ? "less" : "more"}, from ${format(was)}`);
}

function figure(label: string, value: string, ...notes: Child[]): HTMLElement {
  return make(
    "div",
    {},
    make("dt", {}, label),
    make("dd", {}, make("strong", {}, value), ...notes),
  );
}

function phases({ totals }: Profile): HTMLElement {
  const parts = {
    compute: totals.compute_cycles,
    exchange: totals.exchange_cycles,
    sync: totals.sync_cycles,
  };
  const entries = Object.entries(parts);
  const share = (cycles: number) => `${Math.round((100 * cycles) / Math.max(totals.cycles, 1))}%`;
  const bar = entries.map(([name, cycles]) =>
    make("i", { className: name, style: `flex-grow: ${cycles}` }),
  );
  const legend = entries.map(([name, cycles]) =>
    make("span", { className: `key ${name}` }, `${name} ${share(cycles)}`),
  );
  const picture = make("dd", {}, make("div", { className: "bar" }, ...bar), ...legend);
  return make("div", { className: "phases" }, make("dt", {}, "Where the cycles go"), picture);
}

export function showCost(now: Profile, was: Profile | undefined): void {
  const { target, schedule, totals, memory } = now;
  const note = (text: string, className = "note") => make("span", { className }, text);
  const room = `of ${bytes(target.tile_bytes)}`;
  fill(
    byId("cost", HTMLElement),
    figure(
      "Estimated cycles",
      count(schedule.elapsed_cycles),
      note(
        `${duration(schedule.elapsed_cycles / target.clock_hz)} on ${counted(target.total_tiles, "tile")}`,
      ),
      change(schedule.elapsed_cycles, was?.schedule.elapsed_cycles, count),
    ),
    figure(
      "Moved between tiles",
      bytes(totals.bytes_received),
      change(totals.bytes_received, was?.totals.bytes_received, bytes),
    ),
    figure(
      "Fullest tile",
      bytes(memory.max_tile_bytes),
      memory.fits ? note(`${room}: it fits`) : note(`${room}: it does not fit`, "note worse"),
      change(memory.max_tile_bytes, was?.memory.max_tile_bytes, bytes),
    ),
    phases(now),
  );
}
