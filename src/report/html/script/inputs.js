// Each input as a table of its elements' tiles, with its last axis across and the others down.

/** @import {Cell, Chart} from "./charts.js" */
/** @import {Owners} from "./data.js" */
/** @import {Pen} from "./pen.js" */
import { draw, evenCells } from "./charts.js";
import { runs } from "./data.js";
import { all, indexOf } from "./dom.js";
import { clamp } from "./format.js";
import { theme } from "./pen.js";

/** The element that each input's close-up is centred on. @type {Map<Element, Cell>} */
const centres = new Map();

/** @type {(within: Element) => {card: Element, owners: Owners}} */
const inputAround = (within) => ({
  card: /** @type {Element} */ (within.closest(".input")),
  owners: runs[indexOf(within, "run")].owners[indexOf(within, "input")],
});

/** @type {(owners: Owners) => Cell} */
const tableSize = ({ shape }) => [shape.at(-1) ?? 1, shape.slice(0, -1).reduce((a, b) => a * b, 1)];

/** The index of a cell's element, or of the last before it that the page holds. @type {(owners: Owners, cell: Cell) => number[]} */
function elementAt({ shape, steps }, [column, row]) {
  const index = shape.map(() => column);
  for (let axis = shape.length - 2, rest = row; axis >= 0; axis--) {
    index[axis] = rest % shape[axis];
    rest = Math.floor(rest / shape[axis]);
  }
  return index.map((at, axis) => at - (at % steps[axis]));
}

/** @type {(owners: Owners, cell: Cell) => number} */
function tileAt(owners, cell) {
  const index = elementAt(owners, cell);
  let branch = owners.root;
  for (let level = 0; branch < 0; level++) {
    const [node, axis] = [owners.nodes[-1 - branch], owners.axes[level]];
    let pair = 0;
    for (let rest = index[axis] / owners.steps[axis]; rest >= node[pair]; pair += 2)
      rest -= node[pair];
    branch = node[pair + 1];
  }
  return branch;
}

/** @type {(owners: Owners, cell: Cell) => string} */
const elementWords = (owners, cell) =>
  `element [${elementAt(owners, cell).join(", ")}]\ntile ${tileAt(owners, cell)}`;

/** Tiles with near numbers get far hues. @param {number} tile */
const distinctColour = (tile) =>
  `oklch(${(theme.isDark ? 0.48 : 0.8) + [0, 0.06, -0.06][tile % 3]} 0.12 ${(260 + 137.5 * tile) % 360})`;

/** In a sample of many tiles, far hues would look like noise. @param {number[]} tiles */
function gradualColours(tiles) {
  const [first, last] = [Math.min(...tiles), Math.max(...tiles)];
  return (/** @type {number} */ tile) =>
    `oklch(${theme.isDark ? 0.5 : 0.76} 0.13 ${260 - (300 * (tile - first)) / (last - first)})`;
}

/**
 * Draws cells that are `across` by `down` pixels, with a border wherever the tile changes.
 * @type {(pen: Pen, tiles: number[][], across: number, down: number, colour: (tile: number) => string) => void}
 */
function paintTiles(pen, tiles, across, down, colour) {
  const hasBorders = across >= 5 && down >= 5;
  const hasNumbers = down >= 13 && across >= 7 * `${Math.max(...tiles.flat())}`.length + 2;
  tiles.forEach((line, row) =>
    line.forEach((tile, column) => {
      const [x, y] = [column * across, row * down];
      pen.cell(colour(tile), x, y, across, down);
      if (hasBorders && column && line[column - 1] !== tile) pen.cell("card", x, y, 1, down);
      if (hasBorders && row && tiles[row - 1][column] !== tile) pen.cell("card", x, y, across, 1);
      if (hasNumbers) pen.text(`${tile}`, x + across / 2, y + down / 2 + 1, "center", "ink");
    }),
  );
}

/** @type {(size: Cell, value: (cell: Cell) => number) => number[][]} */
const tabulate = ([columns, rows], value) =>
  Array.from({ length: rows }, (_, row) =>
    Array.from({ length: columns }, (__, column) => value([column, row])),
  );

/** @type {(card: Element, cell: Cell) => void} */
function closeUpOn(card, cell) {
  centres.set(card, cell);
  draw('[data-chart="close-up"]', card);
}

/** @type {Chart} */
export function input(pen) {
  const { card, owners } = inputAround(pen.canvas);
  const [width, height] = tableSize(owners);
  const [columns, rows] = [Math.min(width, 64), Math.min(height, 40)];
  const [across, down] = [
    Math.min(56, pen.width / columns),
    Math.min(28, (height > 16 ? 160 : 224) / rows),
  ];
  /** @type {(cell: Cell) => Cell} */
  const sampled = ([column, row]) => [
    Math.floor((column * width) / columns),
    Math.floor((row * height) / rows),
  ];
  const tiles = tabulate([columns, rows], (cell) => tileAt(owners, sampled(cell)));
  const isGradual = columns * rows < width * height && new Set(tiles.flat()).size > 32;
  pen.clear(down * rows);
  paintTiles(pen, tiles, across, down, isGradual ? gradualColours(tiles.flat()) : distinctColour);
  return {
    size: [columns, rows],
    ...evenCells(0, 0, across, down),
    describe: (cell) => elementWords(owners, sampled(cell)),
    pick(cell) {
      closeUpOn(card, sampled(cell));
      for (const field of card.querySelectorAll("input")) {
        field.value = elementAt(owners, sampled(cell)).join(", ");
        field.ariaInvalid = "false";
      }
    },
  };
}

/** @type {Chart} */
export function closeUp(pen) {
  const { card, owners } = inputAround(pen.canvas);
  const size = tableSize(owners);
  /** @type {Cell} */
  const centre = centres.get(card) ?? [0, 0];
  const shown = [Math.min(size[0], Math.floor(pen.width / 32)), Math.min(size[1], 8)];
  const [left, top] = shown.map((it, axis) => clamp(centre[axis] - (it >> 1), 0, size[axis] - it));
  const [across, down] = [Math.min(56, pen.width / shown[0]), 20];
  const tiles = tabulate([shown[0], shown[1]], ([x, y]) => tileAt(owners, [left + x, top + y]));
  pen.clear(down * shown[1]);
  paintTiles(pen, tiles, across, down, distinctColour);
  const { at, box } = evenCells(-left * across, -top * down, across, down);
  if (centres.has(card)) {
    const [x, y] = box(centre);
    pen.context.strokeStyle = theme.colours.ink;
    pen.context.strokeRect(x + 1, y + 1, across - 2, down - 2);
  }
  return {
    size,
    start: centre,
    at,
    box,
    describe: (cell) => elementWords(owners, cell),
    reveal: (cell) => closeUpOn(card, cell),
    pick: (cell) => closeUpOn(card, cell),
  };
}

export function workInputs() {
  for (const field of /** @type {HTMLInputElement[]} */ (all(".input input"))) {
    field.addEventListener("input", () => {
      const { card, owners } = inputAround(field);
      const [index, { shape }] = [(field.value.match(/-?\d+/g) ?? []).map(Number), owners];
      const isInside =
        index.length === shape.length && index.every((at, axis) => at >= 0 && at < shape[axis]);
      field.ariaInvalid = String(!isInside);
      const row = index.slice(0, -1).reduce((sum, at, axis) => sum * shape[axis] + at, 0);
      if (isInside) closeUpOn(card, [index[index.length - 1], row]);
    });
  }
}
