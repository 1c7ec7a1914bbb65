// The tooltip, and reaching a chart's cells by pointer, by touch and by the keys.

/** @import {Cell, Grid} from "./charts.js" */
import { grids } from "./charts.js";
import { all, control } from "./dom.js";
import { clamp } from "./format.js";

/** The cell that the keys are on. @type {{chart: HTMLElement, cell: Cell} | undefined} */
let keyed;

export function hideTip() {
  keyed = undefined;
  control("tip").textContent = "";
  control("cursor").hidden = true;
}

/** Beside a point of the window. @type {(text: string, x: number, y: number, isAbove?: boolean) => void} */
function showTip(text, x, y, isAbove = false) {
  const tip = control("tip");
  if (tip.textContent !== text) tip.textContent = text;
  tip.style.left = "0";
  const [width, height] = [tip.offsetWidth, tip.offsetHeight];
  const isRoomBelow = y + 16 + height < innerHeight;
  const top = (isAbove && y > height + 24) || !isRoomBelow ? y - 24 - height : y + 16;
  tip.style.left = `${clamp(x + 14, 0, document.documentElement.clientWidth - width - 4)}px`;
  tip.style.top = `${clamp(top, 0, innerHeight - height)}px`;
}

/** @param {MouseEvent} event */
function cellUnder({ target, clientX, clientY }) {
  const chart = /** @type {Element} */ (target).closest("canvas, .lanes");
  const grid = chart && grids.get(chart);
  if (!grid) return undefined;
  const { left, top } = chart.getBoundingClientRect();
  const cell = grid.at(clientX - left, clientY - top);
  return cell.every((at, axis) => at >= 0 && at < grid.size[axis]) ? { grid, cell } : undefined;
}

/** A finger would hide a tooltip below it. @type {(event: MouseEvent, isTouch: boolean) => void} */
function pointAt(event, isTouch) {
  const found = cellUnder(event);
  hideTip();
  showTip(found?.grid.describe(found.cell) ?? "", event.clientX, event.clientY, isTouch);
}

function showKeyed() {
  const grid = keyed && grids.get(keyed.chart);
  if (!keyed || !grid) return hideTip();
  const [x, y, width, height] = grid.box(keyed.cell);
  const frame = keyed.chart.getBoundingClientRect();
  const [left, right] = [x, x + width].map((at) => frame.left + clamp(at, 0, frame.width));
  const top = frame.top + y;
  if (top + height < 0 || top > innerHeight) return hideTip();
  const place = { left, top, width: right - left, height };
  for (const [side, pixels] of Object.entries(place)) {
    control("cursor").style.setProperty(side, `${pixels}px`);
  }
  control("cursor").hidden = false;
  showTip(grid.describe(keyed.cell) ?? "", left, top + height);
}

/**
 * How far to scroll so that a stretch lies between two bounds, or else starts at the first.
 * @type {(from: number, to: number, least: number, most: number) => number}
 */
const overshoot = (from, to, least, most) => Math.min(from - least, Math.max(0, to - most));

/** The cell that the keys are on in a chart, if they are. @param {Element} chart */
export const keyedCell = (chart) => (keyed?.chart === chart ? keyed.cell : undefined);

/** @type {(chart: HTMLElement, cell: Cell) => void} */
export function moveKeysTo(chart, [column, row]) {
  const grid = /** @type {Grid} */ (grids.get(chart));
  if (!grid.size.every(Boolean)) return;
  keyed = { chart, cell: [clamp(column, 0, grid.size[0] - 1), clamp(row, 0, grid.size[1] - 1)] };
  grid.reveal?.(keyed.cell);
  // The page moves only if the cell would be under the bar of links, or out of the window.
  const [, y, , height] = grid.box(keyed.cell);
  const top = chart.getBoundingClientRect().top + y;
  scrollBy(0, overshoot(top, top + height, all("nav")[0].offsetHeight, innerHeight));
  showKeyed();
}

/** @param {KeyboardEvent} event */
function onChartKey(event) {
  const chart = /** @type {HTMLElement} */ (event.target);
  const grid = grids.get(chart);
  if (!grid || event.altKey || event.ctrlKey || event.metaKey) return;
  const [column, row] = keyedCell(chart) ?? grid.start ?? [0, 0];
  const step = keyedCell(chart) ? (event.shiftKey ? 10 : 1) : 0;
  /** @type {Record<string, Cell | undefined>} */
  const moves = {
    ArrowLeft: [column - step, row],
    ArrowRight: [column + step, row],
    ArrowUp: [column, row - step],
    ArrowDown: [column, row + step],
    Home: [0, row],
    End: [Infinity, row],
  };
  const next = moves[event.key];
  if (next) {
    event.preventDefault();
    moveKeysTo(chart, next);
  } else if (event.key === "Enter") grid.pick?.([column, row]);
  else if (event.key === "Escape") hideTip();
}

/** The lanes are elements, each with its figures as its title. @type {(lanes: HTMLElement) => Grid} */
function lanesGrid(lanes) {
  const blocks = all("[title]", lanes).toSorted((a, b) => a.offsetLeft - b.offsetLeft);
  return {
    size: [blocks.length, 1],
    at(x, y) {
      const { left, top } = lanes.getBoundingClientRect();
      const found = document.elementFromPoint(left + x, top + y);
      return [blocks.findIndex((block) => block === found), 0];
    },
    box([nth]) {
      const [frame, block] = [lanes, blocks[nth]].map((element) => element.getBoundingClientRect());
      return [block.left - frame.left, block.top - frame.top, block.width, block.height];
    },
    describe: ([nth]) => blocks[nth].title,
    reveal([nth]) {
      const { left, right } = blocks[nth].getBoundingClientRect();
      const start = all(".names", lanes)[0].getBoundingClientRect().right;
      lanes.scrollBy(overshoot(left, right, start, lanes.getBoundingClientRect().right), 0);
    },
  };
}

export function workCursor() {
  for (const lanes of all(".lanes")) grids.set(lanes, lanesGrid(lanes));
  addEventListener("pointermove", (event) => {
    // Over the lanes, a mouse gets the browser's own tooltip.
    if (/** @type {Element} */ (event.target).closest(".lanes")) hideTip();
    else if (event.pointerType !== "touch") pointAt(event, false);
  });
  addEventListener("click", (event) => {
    pointAt(event, event.pointerType === "touch");
    const found = cellUnder(event);
    found?.grid.pick?.(found.cell);
  });
  addEventListener("pointercancel", hideTip);
  addEventListener("scroll", showKeyed, { capture: true });
  addEventListener("keydown", onChartKey);
  addEventListener("focusout", () => keyed && hideTip());
  addEventListener("keyup", ({ key, target }) => {
    const chart = /** @type {HTMLElement} */ (target);
    if (key === "Tab" && grids.has(chart)) moveKeysTo(chart, grids.get(chart)?.start ?? [0, 0]);
  });
}
