// An input as a table of the elements that the page holds, with its last axis across and the others
// down. The page holds all of them unless the input is thinned.

/** @import {Cell} from "./charts.js" */
/** @import {Owners} from "./data.js" */

/** How many indices the page holds along each axis. @type {(owners: Owners) => number[]} */
const heldShape = ({ shape, steps }) => shape.map((size, axis) => Math.ceil(size / steps[axis]));

/** @type {(owners: Owners) => Cell} */
export function tableSize(owners) {
  const held = heldShape(owners);
  return [held.pop() ?? 1, held.reduce((a, b) => a * b, 1)];
}

/** The index of a cell's element in the tensor. @type {(owners: Owners, cell: Cell) => number[]} */
export function elementAt(owners, [column, row]) {
  const held = heldShape(owners);
  const index = held.map(() => column);
  for (let axis = held.length - 2, rest = row; axis >= 0; axis--) {
    index[axis] = rest % held[axis];
    rest = Math.floor(rest / held[axis]);
  }
  return index.map((at, axis) => at * owners.steps[axis]);
}

/** The cell of the held element that is nearest to an index. @type {(owners: Owners, index: number[]) => Cell} */
export function cellNear(owners, index) {
  const held = heldShape(owners);
  const near = index.map((at, axis) =>
    Math.min(Math.round(at / owners.steps[axis]), held[axis] - 1),
  );
  return [near.pop() ?? 0, near.reduce((row, at, axis) => row * held[axis] + at, 0)];
}

/** @type {(owners: Owners, cell: Cell) => number} */
export function tileAt(owners, cell) {
  const index = elementAt(owners, cell);
  let branch = owners.root;
  for (let level = 0; branch < 0; level++) {
    const axis = owners.axes[level];
    const node = owners.nodes[-1 - branch];
    let pair = 0;
    for (let rest = index[axis] / owners.steps[axis]; rest >= node[pair]; pair += 2)
      rest -= node[pair];
    branch = node[pair + 1];
  }
  return branch;
}

/** Says why typed words are not an index, if they are not. @type {(owners: Owners, words: string[]) => string | undefined} */
export function faultOfIndex({ shape }, words) {
  const bad = words.find((word) => !/^\d+$/.test(word));
  if (bad !== undefined) return `“${bad}” is not a whole number from 0 up.`;
  if (words.length !== shape.length) {
    return `An index has one number for each axis, and this tensor has ${shape.length}.`;
  }
  const axis = words.findIndex((word, nth) => Number(word) >= shape[nth]);
  return axis < 0 ? undefined : `Axis ${axis} goes from 0 to ${shape[axis] - 1}.`;
}
