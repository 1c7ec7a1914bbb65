// Numbers, and numbers as text.

/** At least 1. @type {(values: number[]) => number} */
export const highest = (values) => values.reduce((a, b) => Math.max(a, b), 1);
/** @type {(value: number, least: number, most: number) => number} */
export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
/** @type {(value: number) => string} */
export const count = (value) => Math.round(value).toLocaleString("en");
/** @type {(first: number, end: number) => string} */
export const tileRange = (first, end) =>
  end - first > 1 ? `tiles ${first}–${end - 1}` : `tile ${first}`;

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return power
    ? `${(value / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB`
    : `${count(value)} B`;
}
