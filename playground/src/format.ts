// Figures, as the command prints them.

export function count(value: number): string {
  return Math.round(value).toLocaleString("en-US");
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function bytes(value: number): string {
  const units = ["KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length);
  return power === 0
    ? `${count(value)} B`
    : `${(value / 1024 ** power).toFixed(1)} ${units[power - 1]}`;
}

export function duration(seconds: number): string {
  if (seconds < 1e-6) return `${(seconds * 1e9).toFixed(0)} ns`;
  if (seconds < 1e-3) return `${(seconds * 1e6).toFixed(1)} µs`;
  return seconds < 1 ? `${(seconds * 1e3).toFixed(2)} ms` : `${seconds.toFixed(2)} s`;
}

export function rate(perSecond: number): string {
  return perSecond < 100 ? perSecond.toFixed(2) : count(perSecond);
}

/** Hues a golden angle apart, as in the library's tile maps. */
export function tileColour(tile: number): string {
  return `hsl(${(tile * 137.508) % 360} 60% 76%)`;
}
