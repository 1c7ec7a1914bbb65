// Tile memory against its limit, by tile and over time.

/** @import {Chart} from "./charts.js" */
/** @import {Run} from "./data.js" */
/** @import {Pen} from "./pen.js" */
import { evenCells } from "./charts.js";
import { cellName, runs, spanName, timed, timeScale } from "./data.js";
import { control } from "./dom.js";
import { bytes, count, highest } from "./format.js";
import { LEFT, theme } from "./pen.js";

/** The top of a memory plot and its height, in pixels. */
const [CEILING, TALLEST] = [22, 160];

/** @typedef {[colour: string, from: number, to: number, value: number]} Bar Between two parts of the width. */

/** @type {(pen: Pen, run: Run, bars: Bar[]) => void} */
function memoryChart(pen, run, bars) {
  const limits = control("used").checked ? [] : runs.map((other) => other.tileBytes);
  const most = highest([...limits, ...runs.map((other) => highest(other.loads.memory))]);
  const [floor, width] = [CEILING + TALLEST, pen.width - LEFT];
  const heightOf = (/** @type {number} */ value) => (TALLEST * value) / most;
  pen.clear(floor + 22);
  for (const value of [0, most / 2, most]) {
    pen.cell("line", LEFT, floor - heightOf(value), width, 1);
    pen.text(bytes(value), LEFT - 6, floor - heightOf(value), "right");
  }
  // Where bars share a pixel, those over the limit must be the ones that show.
  for (const [colour, from, to, value] of bars.toSorted(
    (a, b) => Number(a[0] === "bad") - Number(b[0] === "bad"),
  )) {
    const height = Math.ceil(heightOf(value));
    if (value) pen.cell(colour, LEFT + from * width, floor - height, (to - from) * width, height);
  }
  const isShown = run.tileBytes <= most;
  if (isShown) {
    // On a strip of the card's colour, it shows against bars of any colour.
    const y = Math.round(floor - heightOf(run.tileBytes));
    pen.box("card", LEFT, y - 1, width, 3);
    pen.dashes("ink", LEFT, y + 0.5, pen.width, y + 0.5);
  }
  const limit = `limit ${bytes(run.tileBytes)}`;
  const label = isShown
    ? `- - ${limit}`
    : `${limit}, ${(run.tileBytes / most).toFixed(1)}× this scale ↑`;
  pen.text(label, pen.width, 8, "right", "ink");
}

/** @type {(run: Run, value: number) => string} */
const againstLimit = ({ tileBytes }, value) =>
  `${count(value)} bytes${value > tileBytes ? `, which is ${count(value - tileBytes)} over the limit` : ""}`;

/** @type {Chart} */
export function tileMemory(pen, run) {
  const peaks = run.loads.memory;
  /** @type {(peak: number, cell: number) => Bar} */
  const bar = (peak, cell) => [
    peak > run.tileBytes ? "bad" : "compute",
    cell / peaks.length,
    (cell + 1) / peaks.length,
    peak,
  ];
  memoryChart(pen, run, peaks.map(bar));
  pen.axis("tile", CEILING + TALLEST + 14, (part) =>
    count(Math.min(run.tiles - 1, Math.floor(part * run.tiles))),
  );
  return {
    size: [peaks.length, 1],
    ...evenCells(LEFT, CEILING, (pen.width - LEFT) / peaks.length, TALLEST),
    describe: ([cell]) => `${cellName(run, cell)}\n${againstLimit(run, peaks[cell])}`,
  };
}

/** @type {Chart} */
export function liveMemory(pen, run) {
  const [scale, spans] = [timeScale(run), timed(run)];
  const xOf = (/** @type {number} */ cycle) => LEFT + (cycle / scale) * (pen.width - LEFT);
  const faint = (/** @type {string} */ name) =>
    `color-mix(in srgb, ${theme.colours[name]} 40%, ${theme.colours.card})`;
  /** @type {(of: (span: Run["spans"][0]) => [string, number]) => Bar[]} */
  const layer = (of) =>
    spans.map(({ span, start, end }) => {
      const [colour, value] = of(span);
      return [colour, start / scale, end / scale, value];
    });
  memoryChart(pen, run, [
    ...layer(({ fullest }) => [faint(fullest > run.tileBytes ? "bad" : "compute"), fullest]),
    ...layer(({ mean }) => [mean > run.tileBytes ? "bad" : "compute", mean]),
  ]);
  pen.axis("cycles", CEILING + TALLEST + 14, (part) => count(part * scale));
  return {
    size: [spans.length, 1],
    at: (x) => [x < LEFT ? -1 : spans.findIndex(({ end }) => x < xOf(end)), 0],
    box([nth]) {
      const { start, end } = spans[nth];
      return [xOf(start), CEILING, xOf(end) - xOf(start), TALLEST];
    },
    describe([nth]) {
      const { span } = spans[nth];
      return `${spanName(run, span)}\nfullest tile: ${againstLimit(run, span.fullest)}\nmean tile: ${count(span.mean)} bytes`;
    },
  };
}
