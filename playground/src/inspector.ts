// One tile: its memory and its workers.

import { memoryBar } from "./bars";
import { type View, valuesOf } from "./chip";
import { type Child, byId, fill, make } from "./dom";
import { bytes, count, counted } from "./format";
import type { TileScene } from "./types";

function table(rows: [string, string][]): HTMLElement {
  const row = ([label, value]: [string, string]) =>
    make("tr", {}, make("th", { scope: "row" }, label), make("td", {}, value));
  return make("table", {}, ...rows.map(row));
}

export function clearTile(): void {
  const hint = make(
    "p",
    { className: "note" },
    "Choose a tile on the chip to see its memory and its workers.",
  );
  fill(byId("tile", HTMLElement), make("h2", {}, "One tile"), hint);
}

export function showTile(
  tile: number,
  { memory, by_kind, kernel }: TileScene,
  { outline, scene, moment }: View,
): void {
  const activity = scene.tiles[tile];
  if (!activity) return clearTile();
  const { bytes_held, busy_workers, kernel_cycles } = activity;
  const ipu = outline.ipus > 1 ? `, on IPU ${Math.floor(tile / outline.tiles_per_ipu)}` : "";
  const workers = Array.from({ length: outline.workers }, (_, worker) =>
    make("i", { className: worker < busy_workers ? "on" : "" }),
  );
  const waiting = moment.frame.phases.kernel - kernel_cycles;
  const work: Child[] = [
    make(
      "p",
      {},
      make("span", { className: "workers" }, ...workers),
      ` ${busy_workers} of ${outline.workers} have work in this step.`,
    ),
    table(kernel.map(({ what, cycles }) => [what, counted(cycles, "cycle")])),
    waiting > 0 &&
      make("p", { className: "note" }, `It waits ${count(waiting)} cycles for the slowest tile.`),
  ];
  const holdings = scene.holdings.filter((holding) => holding.tile === tile);
  fill(
    byId("tile", HTMLElement),
    make("h2", {}, `Tile ${tile}${ipu}`),
    make("h3", {}, `Memory: ${bytes(bytes_held)} of ${bytes(outline.tile_bytes)}`),
    make("meter", { max: outline.tile_bytes, value: bytes_held, ariaLabel: "Memory in use" }),
    make("div", {}, ...memoryBar(by_kind)),
    table(memory.map((thing) => [thing.name, bytes(thing.bytes)])),
    ...holdings.map((holding) => valuesOf(holding, moment.isOver)),
    make("h3", {}, "Workers"),
    ...work,
    make("h3", {}, "Ports"),
    table([
      ["sends", bytes(activity.bytes_sent)],
      ["receives", bytes(activity.bytes_received)],
      ["streams", bytes(activity.bytes_streamed)],
    ]),
  );
}
