// The headline figures, each beside that of the run before.

import { cyclesBar, memoryBar } from "./bars";
import { type Child, byId, fill, make } from "./dom";
import { bytes, count, counted, duration, rate } from "./format";
import type { Profile, Run } from "./types";

function change(
  now: number,
  was: number | undefined,
  format: (value: number) => string,
  better: "less" | "more" = "less",
): Child {
  if (was === undefined) return null;
  if (now === was) return make("span", { className: "change" }, "no change");
  const ratio = Math.max(now, was) / Math.min(now, was);
  const percent = (100 * Math.abs(now - was)) / was;
  let size = ratio < 2 ? `${percent.toFixed(percent < 10 ? 1 : 0)}%` : `${ratio.toFixed(1)}×`;
  if (!Number.isFinite(ratio)) size = "";
  const direction = now < was ? "less" : "more";
  const className = `change ${direction === better ? "better" : "worse"}`;
  return make("span", { className }, `${size} ${direction}, from ${format(was)}`);
}

function figure(label: string, value: string, ...notes: Child[]): HTMLElement {
  return make(
    "div",
    {},
    make("dt", {}, label),
    make("dd", {}, make("strong", {}, value), ...notes),
  );
}

function picture(label: string, contents: HTMLElement[], className = ""): HTMLElement {
  return make("div", { className }, make("dt", {}, label), make("dd", {}, ...contents));
}

function note(text: string, className = "note"): HTMLElement {
  return make("span", { className }, text);
}

function firstToken({ generation }: Run, was: Run | undefined): Child {
  if (!generation) return null;
  const seconds = generation.first_token_seconds;
  return figure(
    "Time to the first token",
    duration(seconds),
    note("estimated, with the host"),
    change(seconds, was?.generation?.first_token_seconds, duration),
  );
}

/** Under a context, each sample is one token. */
function tokensPerSecond({ profile }: Run): number | undefined {
  return profile.settings.context === null ? undefined : profile.schedule.samples_per_second;
}

function tokenRate(now: Run, was: Run | undefined): Child {
  const tokens = tokensPerSecond(now);
  if (tokens === undefined) return null;
  return figure(
    "Tokens a second",
    rate(tokens),
    note("estimated, of all sequences"),
    change(tokens, was && tokensPerSecond(was), rate, "more"),
  );
}

function cycles({ target, schedule, settings }: Profile, was: Profile | undefined): Child {
  const time = duration(schedule.elapsed_cycles / target.clock_hz);
  return figure(
    settings.context === null ? "Estimated cycles" : "Cycles to decode",
    count(schedule.elapsed_cycles),
    note(`${time} on ${counted(target.total_tiles, "tile")}`),
    change(schedule.elapsed_cycles, was?.schedule.elapsed_cycles, count),
  );
}

function traffic({ totals }: Profile, was: Profile | undefined): Child {
  return figure(
    "Moved between tiles",
    bytes(totals.bytes_received),
    totals.bytes_streamed > 0 && note(`and ${bytes(totals.bytes_streamed)} streamed`),
    change(totals.bytes_received, was?.totals.bytes_received, bytes),
  );
}

/** A language model's two passes must fit together. */
function memoryOf({ generation, profile }: Run): { max_tile_bytes: number; fits: boolean } {
  return generation ?? profile.memory;
}

function fullestTile(now: Run, was: Run | undefined): Child {
  const { max_tile_bytes, fits } = memoryOf(now);
  const room = `of ${bytes(now.profile.target.tile_bytes)}`;
  return figure(
    "Fullest tile",
    bytes(max_tile_bytes),
    fits ? note(`${room}: it fits`) : note(`${room}: it does not fit`, "note worse"),
    change(max_tile_bytes, was && memoryOf(was).max_tile_bytes, bytes),
  );
}

export function showCost(now: Run, was: Run | undefined): void {
  const { profile, generation } = now;
  const holder = generation ? "a decoding step's" : "the";
  fill(
    byId("cost", HTMLElement),
    firstToken(now, was),
    tokenRate(now, was),
    cycles(profile, was?.profile),
    profile.settings.context === null && traffic(profile, was?.profile),
    fullestTile(now, was),
    picture("Where the cycles go", cyclesBar(profile), generation ? "wide" : ""),
    picture(`What ${holder} fullest tile holds`, memoryBar(profile.memory.by_kind), "wide"),
  );
}
