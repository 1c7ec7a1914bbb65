// The stages of one step, which the chip goes through together.

import type { Frame, TileActivity } from "./types";

export type StageName = "pack" | "sync" | "exchange" | "stream" | "place" | "compute" | "host";

export interface Stage {
  name: StageName;
  /** In cycles from the start of the step. */
  start: number;
  cycles: number;
}

const WORK: StageName[] = ["pack", "exchange", "stream", "place", "compute"];

/** A tile that takes part in one of these is in it to the end. */
const SHARED: StageName[] = ["sync", "exchange", "stream"];

/** A point in a step. */
export interface Moment {
  frame: Frame;
  stage: Stage;
  /** Cycles into the stage. */
  cycles: number;
  /** Whether the step has ended, so that its results are in place. */
  isOver: boolean;
}

export const ABOUT: Record<StageName, string> = {
  pack: "Tiles gather scattered elements into messages.",
  sync: "Every tile waits at a barrier until all have arrived.",
  exchange: "Messages cross the fabric. Each tile has one port that sends and one that receives.",
  stream: "Data moves between the tiles and streaming memory, over one slow link for each IPU.",
  place: "Tiles copy elements to where they are wanted.",
  compute: "Each tile's workers compute on its own memory. The slowest tile sets the pace.",
  host: "No tile works in this step.",
};

/** The style sheet's colour for each stage. */
export const COLOUR: Record<StageName, string> = {
  pack: "copy",
  sync: "sync",
  exchange: "exchange",
  stream: "stream",
  place: "copy",
  compute: "compute",
  host: "sync",
};

/** Those that take any time, and at least one. */
export function stagesOf({ phases }: Frame): Stage[] {
  const lengths: [StageName, number][] = [
    ["pack", phases.pack],
    ["sync", phases.sync],
    ["exchange", phases.schedule + phases.latency],
    ["stream", phases.stream],
    ["place", phases.place],
    ["compute", phases.kernel],
  ];
  const stages: Stage[] = [];
  let start = 0;
  for (const [name, cycles] of lengths) {
    if (cycles > 0) stages.push({ name, start, cycles });
    start += cycles;
  }
  return stages.length > 0 ? stages : [{ name: "host", start: 0, cycles: 0 }];
}

/** A tile's work in a stage: cycles, or the bytes that it streams, or those of its busier port. */
export function loadOf(tile: TileActivity, stage: StageName): number {
  switch (stage) {
    case "pack":
      return tile.pack_cycles;
    case "exchange":
      return Math.max(tile.bytes_sent, tile.bytes_received);
    case "stream":
      return tile.bytes_streamed;
    case "place":
      return tile.place_cycles;
    case "compute":
      return tile.kernel_cycles;
    default:
      return stage === "sync" ? 1 : 0;
  }
}

export function hasWork(tile: TileActivity): boolean {
  return WORK.some((stage) => loadOf(tile, stage) > 0);
}

/** How many of a stage's cycles a tile is at work for. */
export function cyclesAtWork(tile: TileActivity, { name, cycles }: Stage): number {
  const load = loadOf(tile, name);
  return load > 0 && SHARED.includes(name) ? cycles : load;
}

/** Whether a tile is still at work, and not waiting for the others. */
export function isBusy(tile: TileActivity, { stage, cycles }: Moment): boolean {
  const own = cyclesAtWork(tile, stage);
  return own > 0 && cycles <= own;
}
