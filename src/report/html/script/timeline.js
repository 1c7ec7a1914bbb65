// The timeline: drawing it, zooming, and finding an op in it.

/** @import {Chart} from "./charts.js" */
/** @import {Run, Span, Phase} from "./data.js" */
import { draw, grids } from "./charts.js";
import { hideTip, keyedCell, moveKeysTo } from "./cursor.js";
import { bandName, runs, spanName, timed, timeScale } from "./data.js";
import { all, control } from "./dom.js";
import { clamp, count } from "./format.js";
import { LEFT } from "./pen.js";

/** The part of the time axis that the timelines show. */
let zoom = { from: 0, to: 1 };
/** The ops whose names or types hold the text that was searched for, and the one of them that is shown. */
let search = { matches: /** @type {string[]} */ ([]), nth: 0 };

/** Each run's phases and ops, with their first cycle and the one after their last. */
const schedules = new Map(runs.map((run) => [run, scheduleOf(run)]));

/** @param {Run} run */
function scheduleOf(run) {
  /** @type {{span: Span, phase: Phase, start: number, end: number}[]} */
  const phases = [];
  /** @type {{op: string, types: string[], start: number, end: number}[]} */
  const ops = [];
  for (const { span, start, end } of timed(run)) {
    const [op, last] = [run.words[span.op], ops.at(-1)];
    if (last?.op === op) last.end = end;
    else if (end > start)
      ops.push({ op, types: span.types.map((word) => run.words[word]), start, end });
    let time = start;
    for (const phase of span.phases)
      phases.push({ span, phase, start: time, end: (time += phase[1]) });
  }
  return { phases, ops };
}

/** @type {(run: Run, span: Span, phase: Phase, band: number) => string} */
function phaseWords(run, span, [kind, cycles, busy, slowest], band) {
  const lines = [spanName(run, span), `${kind}: ${count(cycles)} cycles`];
  const [means, highs] = [run.shares[busy], run.shares[slowest]];
  if (kind === "exchange") {
    lines[1] += `, of which ${count(span.latency)} are latency`;
    lines.push(`the busiest tile sends or receives for ${Math.max(...highs)}%`);
  }
  if (means.length) {
    const [at, tiles] = means.length === run.bands ? [band, bandName(run, band)] : [0, "all tiles"];
    const most = highs[at] > means[at] ? ` on average, and the slowest for ${highs[at]}%` : "";
    lines.push(`${tiles}: busy for ${means[at]}%${most}`);
  }
  return lines.join("\n");
}

/** @type {Chart} */
export function timeline(pen, run) {
  const { phases, ops } = schedules.get(run) ?? scheduleOf(run);
  const [top, row] = [22, Math.min(28, Math.floor(256 / run.bands))];
  const [height, scale] = [row * run.bands, timeScale(run)];
  const [from, to] = [zoom.from * scale, zoom.to * scale];
  const perCycle = (pen.width - LEFT) / (to - from);
  const xOf = (/** @type {number} */ cycle) => LEFT + (cycle - from) * perCycle;
  /** @type {(part: {start: number, end: number}) => boolean} */
  const isInView = ({ start, end }) => end > from && start < to;
  pen.clear(top + height + 20);
  pen.box("idle", LEFT, top, Math.min(pen.width, xOf(run.cycles)) - LEFT, height);
  for (const { phase, start } of phases.filter(isInView)) {
    const [kind, cycles, busy, slowest] = phase;
    const [x, width] = [xOf(start), cycles * perCycle];
    /** @type {(share: number, band: number, shares: number[]) => void} */
    const bar = (share, band, shares) => {
      const down = height / shares.length;
      if (share)
        pen.box(kind, x, top + band * down, (width * share) / 100, down > 8 ? down - 1 : down);
    };
    if (!run.shares[busy].length) pen.box(kind, x, top, width, height);
    if (kind === "exchange") {
      const worked = (width * Math.max(...run.shares[slowest])) / 100;
      pen.box("stalls", x + worked, top, width - worked, height);
    }
    pen.context.globalAlpha = 0.4;
    if (slowest !== busy) run.shares[slowest].forEach(bar);
    pen.context.globalAlpha = 1;
    run.shares[busy].forEach(bar);
  }
  const matches = new Set(search.matches);
  for (const { op, start, end } of ops.filter(isInView)) {
    const [left, right] = [Math.max(xOf(start), LEFT), Math.min(xOf(end), pen.width)];
    const [ground, ink] = matches.has(op) ? ["ink", "card"] : ["line", "ink"];
    pen.box(ground, left, 0, Math.max(matches.has(op) ? 1 : 0, right - left - 1), top - 4);
    if (pen.widthOf(op) + 8 < right - left) pen.text(op, left + 4, 9, "left", ink);
  }
  pen.context.clearRect(0, 0, LEFT, top + height);
  pen.tileAxis(run, top, height);
  pen.axis("cycles", top + height + 12, (part) => count(from + part * (to - from)));
  const sought = ops.find((part) => part.op === search.matches[search.nth] && isInView(part));
  return {
    size: [phases.length, run.bands],
    start: [
      Math.max(
        0,
        phases.findIndex(({ end }) => end > (sought?.start ?? from)),
      ),
      0,
    ],
    at: (x, y) => [
      x < LEFT ? -1 : phases.findIndex(({ end }) => x < xOf(end)),
      Math.max(0, Math.floor((y - top) / row)),
    ],
    box: ([nth, band]) => {
      const left = Math.max(LEFT, xOf(phases[nth].start));
      return [left, top + band * row, xOf(phases[nth].end) - left, row];
    },
    describe: ([nth, band]) => phaseWords(run, phases[nth].span, phases[nth].phase, band),
    reveal([nth]) {
      const { start, end } = phases[nth];
      if (!isInView(phases[nth])) zoomAbout((start + end) / 2 / scale, zoom.to - zoom.from);
    },
  };
}

/** Shows a part of the axis with this middle and length. @type {(middle: number, length: number) => void} */
function zoomAbout(middle, length) {
  const shown = clamp(length, Math.min(1, 8 / timeScale(runs[0])), 1);
  const from = clamp(middle - shown / 2, 0, 1 - shown);
  zoom = { from, to: from + shown };
  control("unzoom").disabled = control("zoom-out").disabled = shown === 1;
  draw("#timeline canvas");
}

/** @type {(factor: number, middle?: number) => void} */
const zoomBy = (factor, middle = (zoom.from + zoom.to) / 2) =>
  zoomAbout(middle, (zoom.to - zoom.from) / factor);

/** @param {HTMLElement} canvas */
function zoomByHand(canvas) {
  let start = NaN;
  const timeAt = (/** @type {number} */ x) =>
    zoom.from + clamp((x - LEFT) / (canvas.clientWidth - LEFT), 0, 1) * (zoom.to - zoom.from);
  const release = () => {
    canvas.style.maskImage = "";
    start = NaN;
  };
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    start = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", ({ offsetX }) => {
    if (!(Math.abs(start - offsetX) > 8)) return;
    const [from, to] = [Math.min(start, offsetX), Math.max(start, offsetX)];
    canvas.style.maskImage = `linear-gradient(90deg, #0006 ${from}px, #000 0 ${to}px, #0006 0)`;
  });
  canvas.addEventListener("pointerup", ({ offsetX }) => {
    const [from, to] = [timeAt(Math.min(start, offsetX)), timeAt(Math.max(start, offsetX))];
    if (Math.abs(start - offsetX) > 8 && to > from) zoomAbout((from + to) / 2, to - from);
    release();
  });
  // The browser has taken the touch for a scroll.
  canvas.addEventListener("pointercancel", release);
  canvas.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    const [factor, grid] = [{ "+": 2, "=": 2, "-": 0.5, 0: 1e-30 }[key], grids.get(canvas)];
    if (!factor || !grid || ctrlKey || metaKey) return;
    const cell = keyedCell(canvas);
    const box = cell && grid.box(cell);
    zoomBy(factor, box && timeAt(box[0] + box[2] / 2));
    if (cell) moveKeysTo(canvas, cell);
  });
}

/** The ops whose names or types hold the text. An op of just that name is first. @param {string} text */
function opsMatching(text) {
  const sought = text.trim().toLowerCase();
  if (!sought) return [];
  const holds = (/** @type {string} */ word) => word.toLowerCase().includes(sought);
  const drawn = [...schedules.values()].flatMap(({ ops }) => ops);
  const found = drawn.filter(({ op, types }) => holds(op) || types.some(holds));
  const nearness = (/** @type {string} */ op) =>
    Number(op === text) + Number(op.trim() === text.trim());
  return [...new Set(found.map(({ op }) => op))].toSorted((a, b) => nearness(b) - nearness(a));
}

/** Shows one of the ops that match the text. @type {(text: string, nth: number) => void} */
function findOp(text, nth) {
  const matches = opsMatching(text);
  search = { matches, nth: nth % (matches.length || 1) };
  const name = matches[search.nth];
  const absent = text.trim() && "No op that is drawn has that in its name or its type.";
  control("found").textContent = name
    ? `${search.nth + 1} of ${count(matches.length)}: ${name}`
    : absent;
  const ends = [...schedules].flatMap(([run, { ops }]) => {
    const own = ops.filter(({ op }) => op === name);
    return own.flatMap(({ start, end }) => [start / timeScale(run), end / timeScale(run)]);
  });
  const [from, to] = name ? [Math.min(...ends), Math.max(...ends)] : [0, 1];
  zoomAbout((from + to) / 2, 1.5 * (to - from));
}

/** Follows an address such as `#op=NAME`. */
function showLinkedOp() {
  const name = new URLSearchParams(location.hash.slice(1)).get("op");
  hideTip();
  if (name === null) return;
  findOp((control("find").value = name), 0);
  control("timeline").scrollIntoView();
  all("#timeline canvas")[0].focus({ preventScroll: true });
}

export function workTimeline() {
  all("#timeline canvas").forEach(zoomByHand);
  control("zoom-in").addEventListener("click", () => zoomBy(2));
  control("zoom-out").addEventListener("click", () => zoomBy(0.5));
  control("unzoom").addEventListener("click", () => zoomAbout(0.5, 1));
  control("find").addEventListener("input", () => findOp(control("find").value, 0));
  const next = () => findOp(control("find").value, search.nth + 1);
  control("find").addEventListener("keydown", ({ key }) => key === "Enter" && next());
  control("next").addEventListener("click", next);
  for (const link of all('a[href^="#op="]')) {
    // A link to the present address changes nothing by itself.
    link.addEventListener(
      "click",
      () => link.getAttribute("href") === location.hash && showLinkedOp(),
    );
  }
  addEventListener("hashchange", showLinkedOp);
  showLinkedOp();
}
