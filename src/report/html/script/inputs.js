// Each input as a table of its elements' tiles, with its last axis across and the others down.

/** @import {Cell, Chart} from "./charts.js" */
/** @import {Owners} from "./data.js" */
/** @import {Pen} from "./pen.js" */
import { draw, evenCells } from "./charts.js";
import { runs } from "./data.js";
import { all, control, indexOf } from "./dom.js";
import { clamp, count } from "./format.js";
import { cellNear, elementAt, faultOfIndex, tableSize, tileAt } from "./owners.js";
import { theme } from "./pen.js";

/** The element that each input's close-up is centred on. @type {Map<Element, Cell>} */
const centres = new Map();

/** @type {(within: Element) => {card: Element, owners: Owners}} */
const inputAround = (within) => ({
  card: /** @type {Element} */ (within.closest(".input")),
  owners: runs[indexOf(within, "run")].owners[indexOf(within, "input")],
});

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

/** Words go under an input's close-up. @type {(card: Element, words: string, isFault?: boolean) => void} */
function remark(card, words, isFault = false) {
  all("output", card)[0].textContent = words;
  all("input", card)[0].ariaInvalid = String(isFault);
}

/** @type {(card: Element, cell: Cell) => void} */
function closeUpOn(card, cell) {
  const { owners } = inputAround(card);
  centres.set(card, cell);
  remark(card, `[${elementAt(owners, cell).join(", ")}] is on tile ${tileAt(owners, cell)}.`);
  draw('[data-chart="close-up"]', card);
}

/** Moves the close-up, if there is one, and the index in its field. @type {(card: Element, cell: Cell) => void} */
function moveCloseUp(card, cell) {
  const field = card.querySelector("input");
  if (!field) return;
  field.value = elementAt(inputAround(card).owners, cell).join(", ");
  closeUpOn(card, cell);
}

/** @param {HTMLInputElement} field */
function followTypedIndex(field) {
  const { card, owners } = inputAround(field);
  const words = field.value.split(/[\s,[\]()]+/).filter(Boolean);
  const fault = words.length ? faultOfIndex(owners, words) : "";
  if (fault !== undefined) {
    centres.delete(card);
    draw('[data-chart="close-up"]', card);
    return remark(card, fault, fault !== "");
  }
  const index = words.map(Number);
  const cell = cellNear(owners, index);
  closeUpOn(card, cell);
  const nearest = elementAt(owners, cell).join(", ");
  if (nearest !== index.join(", ")) {
    remark(
      card,
      `The page lacks that element. The nearest that it has, [${nearest}], is on tile ${tileAt(owners, cell)}.`,
    );
  }
}

/** Hides the inputs whose names do not hold the text. @param {string} text */
function findInputs(text) {
  const sought = text.trim().toLowerCase();
  const cards = all(".input");
  for (const card of cards) {
    card.hidden = !all("code", card)[0].textContent?.toLowerCase().includes(sought);
  }
  const found = cards.filter((card) => !card.hidden).length;
  const words = found
    ? `${count(found)} of ${count(cards.length)}`
    : "No input that is drawn has that in its name.";
  control("inputs-found").textContent = sought && words;
  draw(".input canvas");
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
    pick: (cell) => moveCloseUp(card, sampled(cell)),
  };
}

/** @type {Chart} */
export function closeUp(pen) {
  const { card, owners } = inputAround(pen.canvas);
  const size = tableSize(owners);
  /** @type {Cell} */
  const centre = centres.get(card) ?? [0, 0];
  const shown = [Math.min(size[0], Math.floor(pen.width / 32)), Math.min(size[1], 8)];
  const [left, top] = shown.map((cells, axis) =>
    clamp(centre[axis] - (cells >> 1), 0, size[axis] - cells),
  );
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
    reveal: (cell) => moveCloseUp(card, cell),
    pick: (cell) => moveCloseUp(card, cell),
  };
}

export function workInputs() {
  for (const field of /** @type {HTMLInputElement[]} */ (all(".input input"))) {
    field.addEventListener("input", () => followTypedIndex(field));
  }
  control("find-input")?.addEventListener("input", () => findInputs(control("find-input").value));
}
