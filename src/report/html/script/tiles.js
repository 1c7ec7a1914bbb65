// The exchange matrix and the chip, which give each tile or pair of tiles a heat.

/** @import {Chart} from "./charts.js" */
/** @import {Run} from "./data.js" */
import { evenCells } from "./charts.js";
import { bandName, bandStart, cellName, runs } from "./data.js";
import { control } from "./dom.js";
import { bytes, count, highest } from "./format.js";
import { heat, LEFT } from "./pen.js";

/** A log scale over the values that are not 0. @param {number[]} values */
function logScale(values) {
  const most = highest(values);
  const least = values.reduce((a, b) => Math.min(a, b || a), most / 2);
  const level = (/** @type {number} */ value) => Math.log(value / least) / Math.log(most / least);
  return { least, most, level };
}

/** The matrix that the menu asks for, and its bytes by cell. @param {Run} run */
function chosenMatrix(run) {
  const menu = /** @type {HTMLSelectElement} */ (document.getElementById("matrix-op"));
  const found = run.matrices.find(({ op }) => op === (menu.selectedIndex ? menu.value : null));
  /** @type {Map<number, number>} */
  const cells = new Map();
  for (let i = 0, at = 0; found && i < found.cells.length; i += 2) {
    at += found.cells[i];
    cells.set(at, found.cells[i + 1]);
  }
  return { found, cells };
}

/** @type {Chart} */
export function matrix(pen, run) {
  const { found, cells } = chosenMatrix(run);
  const values = runs.flatMap((other) => [...chosenMatrix(other).cells.values()]);
  const { least, most, level } = logScale(values);
  const [top, side] = [34, pen.width - LEFT];
  const size = side / run.bands;
  pen.clear(top + side + 28);
  pen.cell("idle", LEFT, top, side, side);
  for (const [at, value] of cells) {
    const [x, y] = [LEFT + (at % run.bands) * size, top + Math.floor(at / run.bands) * size];
    pen.cell(heat(level(value)), x, y, size, size);
  }
  for (let ipu = 1; ipu < run.ipus; ipu++) {
    const at = (ipu * side) / run.ipus;
    pen.dashes("ink", LEFT + at, top, LEFT + at, top + side);
    pen.dashes("ink", LEFT, top + at, LEFT + side, top + at);
  }
  pen.text("to tile →", LEFT, 8, "left", "ink");
  pen.text("from ↓", LEFT - 6, 22, "right", "ink");
  const apart = Math.ceil(Math.max(run.bands / 8, (pen.widthOf(`${run.tiles}`) + 10) / size));
  for (let band = 0; band < run.bands; band += apart) {
    pen.text(`${bandStart(run, band)}`, LEFT + (band + 0.5) * size, top - 9, "center");
  }
  pen.tileAxis(run, top, side);
  if (values.length) pen.key(top + side + 16, bytes(least), `${bytes(most)} (log)`);
  const crossing = found && run.ipus > 1 ? `; ${bytes(found.crossing)} sent between IPUs` : "";
  const absent = run.matricesLeftOut ? "No traffic, or left out" : "0 B received";
  /** @type {Element} */ (pen.canvas.nextElementSibling).textContent = found
    ? `${bytes(found.received)} received in ${found.op ?? "the whole run"}${crossing}`
    : absent;
  return {
    size: [run.bands, run.bands],
    ...evenCells(LEFT, top, size, size),
    describe: ([to, from]) =>
      found &&
      `${bandName(run, from)} → ${bandName(run, to)}\n${count(cells.get(from * run.bands + to) ?? 0)} bytes received`,
  };
}

/** @type {Chart} */
export function chip(pen, run) {
  const [load, isShared] = [control("load").value, control("shared")?.checked];
  const [values, own] = [run.loads[load], highest(run.loads[load])];
  const { least, most, level } = isShared
    ? logScale(runs.flatMap((other) => other.loads[load]))
    : { least: 0, most: own, level: (/** @type {number} */ value) => value / own };
  /** @type {(value: number) => string} */
  const exact = (value) => `${count(value)} ${load === "compute" ? "cycles" : "bytes"}`;
  const format = load === "compute" ? exact : bytes;
  const cells = values.length / run.ipus;
  const columns = Math.min(cells, 2 ** Math.ceil(Math.log2(Math.sqrt(cells * 2 * run.ipus))));
  const rows = Math.ceil(cells / columns);
  const size = Math.min(runs.length > 1 || cells < 256 ? 40 : 18, pen.width / columns);
  const left = (pen.width - size * columns) / 2;
  const [title, gap] = [run.ipus > 1 ? 22 : 0, size > 4 ? 1 : 0];
  const block = title + rows * size;
  /** The rows run on from one IPU to the next. @param {number} row */
  const topOf = (row) => Math.floor(row / rows) * block + title + (row % rows) * size;
  pen.clear(block * run.ipus + 28);
  for (let ipu = 0; title && ipu < run.ipus; ipu++) {
    pen.text(`IPU ${ipu}`, left, ipu * block + 12, "left", "ink");
    pen.dashes("soft", left + 44, ipu * block + 12, left + size * columns, ipu * block + 12);
  }
  values.forEach((value, cell) => {
    const at = cell % cells;
    const y = topOf(Math.floor(cell / cells) * rows + Math.floor(at / columns));
    const colour = value ? heat(level(value)) : "idle";
    pen.cell(colour, left + (at % columns) * size, y, size - gap, size - gap);
  });
  const [low, high] = isShared ? [format(least), " (log)"] : ["0 (grey)", ""];
  pen.key(block * run.ipus + 16, low, format(most) + high);
  return {
    size: [columns, rows * run.ipus],
    at(x, y) {
      const row = Math.floor(((y % block) - title) / size);
      return [Math.floor((x - left) / size), row < 0 ? -1 : Math.floor(y / block) * rows + row];
    },
    box: ([column, row]) => [left + column * size, topOf(row), size, size],
    describe([column, row]) {
      const at = (row % rows) * columns + column;
      const cell = Math.floor(row / rows) * cells + at;
      return at < cells ? `${cellName(run, cell)}\n${exact(values[cell])}` : undefined;
    },
  };
}
