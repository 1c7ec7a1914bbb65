// What a chart is, and drawing those of the page.

/** @import {Run} from "./data.js" */
import { runs } from "./data.js";
import { all, indexOf } from "./dom.js";
import { Pen } from "./pen.js";

/**
 * @typedef {[column: number, row: number]} Cell
 * @typedef {object} Grid A drawn chart as cells, which a pointer, a finger and the keys all reach.
 * @property {Cell} size
 * @property {(x: number, y: number) => Cell} at The cell at a point, which may be outside the grid.
 * @property {(cell: Cell) => number[]} box Its left, top, width and height.
 * @property {(cell: Cell) => string | undefined} describe
 * @property {Cell} [start] Where the keys begin.
 * @property {(cell: Cell) => void} [reveal] Brings a cell into view.
 * @property {(cell: Cell) => void} [pick] What a click, a tap or Enter does.
 * @typedef {(pen: Pen, run: Run) => Grid} Chart
 */

/** By the name in a canvas's `data-chart`. @type {Record<string, Chart>} */
export const charts = {};
/** @type {Map<Element, Grid>} */
export const grids = new Map();

/**
 * The geometry of a grid of equal cells.
 * @type {(left: number, top: number, across: number, down: number) => Pick<Grid, "at" | "box">}
 */
export const evenCells = (left, top, across, down) => ({
  at: (x, y) => [Math.floor((x - left) / across), Math.floor((y - top) / down)],
  box: ([column, row]) => [left + column * across, top + row * down, across, down],
});

/** @type {(selector: string, within?: ParentNode) => void} */
export function draw(selector, within) {
  // Every width is read before any height is set, so that the page is laid out once. A hidden
  // canvas has no width, and is drawn when it is shown.
  const canvases = /** @type {HTMLCanvasElement[]} */ (all(selector, within));
  const pens = canvases.filter((canvas) => canvas.clientWidth).map((canvas) => new Pen(canvas));
  for (const pen of pens) {
    const chart = charts[pen.canvas.dataset.chart ?? ""];
    grids.set(pen.canvas, chart(pen, runs[indexOf(pen.canvas, "run")]));
  }
}
