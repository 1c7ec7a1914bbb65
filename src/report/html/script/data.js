// The runs, as the page's JSON gives them. Names reach the page only as text.

import { control } from "./dom.js";
import { highest, count, tileRange } from "./format.js";

/**
 * The types of data.rs, timeline.rs and owners.rs.
 * @typedef {[kind: string, cycles: number, busy: number, slowest: number]} Phase
 * @typedef {{op: number, types: number[], cause: number, runs: number, steps: number,
 *   phases: Phase[], latency: number, fullest: number, mean: number}} Span
 * @typedef {{op: string | null, received: number, crossing: number, cells: number[]}} Matrix
 * @typedef {{shape: number[], steps: number[], axes: number[], root: number,
 *   nodes: number[][]}} Owners
 * @typedef {{tiles: number, ipus: number, bands: number, tileBytes: number, cycles: number,
 *   spans: Span[], words: string[], shares: number[][], matrices: Matrix[],
 *   matricesLeftOut: number, owners: Owners[], tilesPerCell: number,
 *   loads: Record<string, number[]>}} Run
 */

/** @type {Run[]} */
export const runs = JSON.parse(control("data").textContent ?? "");

/** @type {(run: Run, band: number) => number} */
export const bandStart = (run, band) => Math.ceil((band * run.tiles) / run.bands);
/** @type {(run: Run, band: number) => string} */
export const bandName = (run, band) => tileRange(bandStart(run, band), bandStart(run, band + 1));

/** The cycles that a whole time axis stands for. @type {(run: Run) => number} */
export const timeScale = (run) =>
  highest((control("stretch")?.checked ? [run] : runs).map((other) => other.cycles));

/** Each span with its first cycle and the one after its last. @param {Run} run */
export function timed(run) {
  let time = 0;
  return run.spans.map((span) => {
    const start = time;
    for (const phase of span.phases) time += phase[1];
    return { span, start, end: time };
  });
}

/** The tiles behind one value of a run's loads. @type {(run: Run, cell: number) => string} */
export function cellName(run, cell) {
  const [cells, tiles] = [run.loads.memory.length / run.ipus, run.tiles / run.ipus];
  const [base, first] = [Math.floor(cell / cells) * tiles, (cell % cells) * run.tilesPerCell];
  return tileRange(base + first, base + Math.min(tiles, first + run.tilesPerCell));
}

/** @type {(run: Run, span: Span) => string} */
export function spanName({ words }, span) {
  const cause = `${words[span.cause]}${span.runs > 1 ? ` ×${count(span.runs)}` : ""}`;
  const steps = span.steps > 1 ? `${count(span.steps)} steps, of which the longest is ` : "";
  return `${words[span.op]}: ${steps}${cause}`;
}
