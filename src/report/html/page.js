// Draws the report's charts and works its controls. Names reach the page only as text.

/**
 * The types of data.rs and timeline.rs.
 * @typedef {{kind: string, cycles: number, busy: number[], slowest: number[]}} Phase
 * @typedef {{op: string, cause: string, runs: number, steps: number, phases: Phase[],
 *   fullest: number, mean: number}} Span
 * @typedef {{op: string | null, received: number, crossing: number, cells: number[]}} Matrix
 * @typedef {{rows: number, columns: number, covers: number[], tiles: number[]}} Picture
 * @typedef {{tiles: number, ipus: number, bands: number, tileBytes: number, cycles: number,
 *   spans: Span[], matrices: Matrix[], matricesLeftOut: number, inputs: {pictures: Picture[]}[],
 *   tilesPerCell: number, loads: Record<string, number[]>}} Run
 */
/** @typedef {(x: number, y: number) => string | undefined} Probe What lies under the pointer. */
/** @typedef {(pen: Pen, run: Run) => Probe} Chart */

/** The room left of a plot for its axis, in pixels. */
const LEFT = 62;

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));
/** @type {(id: string) => HTMLInputElement} */
const control = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @type {(element: Element, key: string) => number} */
const indexOf = (element, key) =>
  Number(element.closest(`[data-${key}]`)?.getAttribute(`data-${key}`));
/** @type {(values: number[]) => number} */
const highest = (values) => values.reduce((a, b) => Math.max(a, b), 1);
/** @type {(value: number) => string} */
const count = (value) => Math.round(value).toLocaleString("en");
/** @type {(value: number) => string} */
const brief = (value) =>
  value < 1e6
    ? count(value)
    : value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 5 });

/** @param {number} value */
function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return power
    ? `${(value / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB`
    : `${count(value)} B`;
}

/** @type {Run[]} */
const runs = JSON.parse(control("data").textContent ?? "");
/** @type {Map<Element, Probe>} */
const probes = new Map();
/** The part of the time axis that the timelines show. */
let zoom = { from: 0, to: 1 };
/** @type {Record<string, string>} */
let colours = {};
let isDark = false;

function readTheme() {
  const chosen = document.documentElement.style.colorScheme;
  isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  // A canvas cannot resolve light-dark(), so an element does it.
  const sample = document.body.appendChild(document.createElement("i"));
  const names = "card ink soft line idle compute copy exchange latency sync bad".split(" ");
  colours = Object.fromEntries(
    names.map((name) => {
      sample.style.color = `var(--${name})`;
      return [name, getComputedStyle(sample).color];
    }),
  );
  sample.remove();
}

/** A colour that stands out more from the page as `level` goes from 0 to 1. @param {number} level */
function heat(level) {
  return isDark
    ? `oklch(${0.4 + 0.5 * level} 0.13 ${285 - 185 * level})`
    : `oklch(${0.88 - 0.52 * level} ${0.08 + 0.07 * level} ${170 + 115 * level})`;
}

/** @type {(first: number, end: number) => string} */
const tileRange = (first, end) => (end - first > 1 ? `tiles ${first}–${end - 1}` : `tile ${first}`);
/** @type {(run: Run, band: number) => number} */
const bandStart = (run, band) => Math.ceil((band * run.tiles) / run.bands);
/** @type {(run: Run, band: number) => string} */
const bandName = (run, band) => tileRange(bandStart(run, band), bandStart(run, band + 1));
/** @type {(span: Span) => number} */
const lengthOf = (span) => span.phases.reduce((sum, phase) => sum + phase.cycles, 0);

/** The tiles behind one value of a run's loads. @type {(run: Run, cell: number) => string} */
function cellName(run, cell) {
  const [cells, tiles] = [run.loads.memory.length / run.ipus, run.tiles / run.ipus];
  const [base, first] = [Math.floor(cell / cells) * tiles, (cell % cells) * run.tilesPerCell];
  return tileRange(base + first, base + Math.min(tiles, first + run.tilesPerCell));
}

/** @param {Span} span */
function spanName(span) {
  const others = span.steps > 1 ? `, merged with ${count(span.steps - 1)} more` : "";
  return `${span.op}: ${span.cause}${span.runs > 1 ? ` ×${count(span.runs)}` : ""}${others}`;
}

/** Draws on a canvas in CSS pixels. A colour is a name from the theme, or any CSS colour. */
class Pen {
  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.canvas = canvas;
    this.width = canvas.clientWidth;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  }

  /** @param {number} height */
  clear(height) {
    this.canvas.style.height = `${height}px`;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = "11px system-ui, sans-serif";
    this.context.textBaseline = "middle";
  }

  /** @type {(colour: string, x: number, y: number, width: number, height: number) => void} */
  box(colour, x, y, width, height) {
    this.context.fillStyle = colours[colour] ?? colour;
    this.context.fillRect(x, y, width, height);
  }

  /**
   * A box on whole pixels, which meets its neighbours without a seam.
   * @type {(colour: string, x: number, y: number, width: number, height: number) => void}
   */
  cell(colour, x, y, width, height) {
    const [left, top] = [Math.round(x), Math.round(y)];
    const across = Math.max(1, Math.round(x + width) - left);
    this.box(colour, left, top, across, Math.max(1, Math.round(y + height) - top));
  }

  /** @type {(text: string, x: number, y: number, align: CanvasTextAlign, colour?: string) => void} */
  text(text, x, y, align, colour = "soft") {
    this.context.fillStyle = colours[colour];
    this.context.textAlign = align;
    this.context.fillText(text, x, y);
  }

  /** @type {(colour: string, x: number, y: number, toX: number, toY: number) => void} */
  dashes(colour, x, y, toX, toY) {
    this.context.strokeStyle = colours[colour];
    this.context.setLineDash([5, 3]);
    this.context.stroke(new Path2D(`M${x} ${y}L${toX} ${toY}`));
  }

  /** Labels along the plot's width. @type {(y: number, label: (part: number) => string) => void} */
  axis(y, label) {
    for (const part of [0, 0.25, 0.5, 0.75, 1]) {
      const align = part === 0 ? "left" : part === 1 ? "right" : "center";
      this.text(label(part), LEFT + part * (this.width - LEFT), y, align);
    }
  }

  /** Tile numbers down the plot's side. @type {(run: Run, top: number, height: number) => void} */
  tileAxis(run, top, height) {
    for (let band = 0; band < run.bands; band += Math.ceil(run.bands / 8)) {
      const y = top + ((band + 0.5) * height) / run.bands;
      this.text(`tile ${bandStart(run, band)}`, LEFT - 6, y, "right");
    }
  }

  /** The key to `heat`. @type {(y: number, low: string, high: string) => void} */
  key(y, low, high) {
    const left = this.width / 2 - 70;
    for (let x = 0; x < 140; x++) this.cell(heat(x / 139), left + x, y - 4, 1, 8);
    this.text(low, left - 6, y, "right");
    this.text(high, left + 146, y, "left");
  }
}

/** @type {(run: Run) => number} */
const timeScale = (run) =>
  highest((control("stretch")?.checked ? [run] : runs).map((r) => r.cycles));

/** @type {Chart} */
function timeline(pen, run) {
  const [top, row] = [22, Math.min(28, Math.floor(256 / run.bands))];
  const [height, scale] = [row * run.bands, timeScale(run)];
  const perCycle = (pen.width - LEFT) / (scale * (zoom.to - zoom.from));
  /** @type {{end: number, span: Span, phase: Phase}[]} */
  const drawn = [];
  /** @type {{op: string, start: number, end: number}[]} */
  const ops = [];
  pen.clear(top + height + 20);
  let x = LEFT - zoom.from * scale * perCycle;
  pen.box("idle", x, top, run.cycles * perCycle, height);
  for (const span of run.spans) {
    if (ops.at(-1)?.op !== span.op) ops.push({ op: span.op, start: x, end: x });
    for (const phase of span.phases) {
      const width = phase.cycles * perCycle;
      if (!phase.busy.length) pen.box(phase.kind, x, top, width, height);
      /** @type {(busy: number, band: number) => void} */
      const bar = (busy, band) => {
        pen.box(phase.kind, x, top + band * row, (width * busy) / 100, row > 8 ? row - 1 : row);
      };
      pen.context.globalAlpha = 0.4;
      phase.slowest.forEach(bar);
      pen.context.globalAlpha = 1;
      phase.busy.forEach(bar);
      x += width;
      drawn.push({ end: x, span, phase });
    }
    ops[ops.length - 1].end = x;
  }
  for (const { op, start, end } of ops) {
    const [left, right] = [Math.max(start, LEFT), Math.min(end, pen.width)];
    pen.box("line", left, 0, Math.max(0, right - left - 1), top - 4);
    if (pen.context.measureText(op).width + 8 < right - left)
      pen.text(op, left + 4, 9, "left", "ink");
  }
  pen.context.clearRect(0, 0, LEFT, top + height);
  pen.tileAxis(run, top, height);
  pen.text("cycles", LEFT - 6, top + height + 12, "right");
  pen.axis(top + height + 12, (part) =>
    brief(Math.round(scale * (zoom.from + part * (zoom.to - zoom.from)))),
  );
  return (atX, atY) => {
    const found = drawn.find(({ end }) => atX < end);
    if (!found || atX < LEFT) return undefined;
    const [{ kind, cycles, busy, slowest }, band] = [found.phase, Math.floor((atY - top) / row)];
    const work = band in busy ? `\n${bandName(run, band)}: busy for ${busy[band]}%` : "";
    const most = band in slowest ? ` on average, and the slowest for ${slowest[band]}%` : "";
    return `${spanName(found.span)}\n${kind}: ${count(cycles)} cycles${work}${most}`;
  };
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
function matrix(pen, run) {
  const { found, cells } = chosenMatrix(run);
  const values = runs.flatMap((other) => [...chosenMatrix(other).cells.values()]);
  const most = highest(values);
  const least = values.reduce((a, b) => Math.min(a, b), most / 2);
  const [top, side] = [34, pen.width - LEFT];
  const size = side / run.bands;
  pen.clear(top + side + 28);
  pen.cell("idle", LEFT, top, side, side);
  for (const [at, value] of cells) {
    const colour = heat(Math.log(value / least) / Math.log(most / least));
    pen.cell(
      colour,
      LEFT + (at % run.bands) * size,
      top + Math.floor(at / run.bands) * size,
      size,
      size,
    );
  }
  for (let ipu = 1; ipu < run.ipus; ipu++) {
    const at = (ipu * side) / run.ipus;
    pen.dashes("ink", LEFT + at, top, LEFT + at, top + side);
    pen.dashes("ink", LEFT, top + at, LEFT + side, top + at);
  }
  pen.text("to tile →", LEFT, 8, "left", "ink");
  pen.text("from ↓", LEFT - 6, 22, "right", "ink");
  for (let band = 0; band < run.bands; band += Math.ceil(run.bands / 8)) {
    pen.text(`${bandStart(run, band)}`, LEFT + (band + 0.5) * size, top - 9, "center");
  }
  pen.tileAxis(run, top, side);
  if (values.length) pen.key(top + side + 16, bytes(least), `${bytes(most)} (log)`);
  const crossing = found && run.ipus > 1 ? `; ${bytes(found.crossing)} sent between IPUs` : "";
  const absent = run.matricesLeftOut ? "No traffic, or left out" : "0 B received";
  const caption = /** @type {Element} */ (pen.canvas.nextElementSibling);
  caption.textContent = found ? `${bytes(found.received)} received${crossing}` : absent;
  return (x, y) => {
    const [from, to] = [Math.floor((y - top) / size), Math.floor((x - LEFT) / size)];
    if (!found || Math.min(from, to) < 0 || Math.max(from, to) >= run.bands) return undefined;
    const value = count(cells.get(from * run.bands + to) ?? 0);
    return `${bandName(run, from)} → ${bandName(run, to)}\n${value} bytes`;
  };
}

/** @type {Chart} */
function input(pen, run) {
  const { pictures } = run.inputs[indexOf(pen.canvas, "input")];
  const { rows, columns, covers, tiles } = pictures[indexOf(pen.canvas, "picture")];
  const isSampled = covers[0] * covers[1] > tiles.length;
  const height = Math.min(160, 28 * rows);
  const [across, down] = [Math.min(56, pen.width / columns), height / rows];
  const hasNumbers = across >= 24 && down >= 13;
  pen.clear(height);
  tiles.forEach((tile, at) => {
    // Shades set neighbouring tiles apart, but in a sample they would look like noise.
    const lightness = (isDark ? 0.5 : 0.76) + (isSampled ? 0 : [0, 0.11, -0.11][tile % 3]);
    const hue = 260 - (300 * tile) / run.tiles;
    const [x, y, gap] = [
      (at % columns) * across,
      Math.floor(at / columns) * down,
      hasNumbers ? 1 : 0,
    ];
    pen.cell(`oklch(${lightness} 0.13 ${hue})`, x, y, across - gap, down - gap);
    if (hasNumbers) pen.text(`${tile}`, x + across / 2, y + down / 2, "center", "ink");
  });
  return (x, y) => {
    const [row, column] = [Math.floor(y / down), Math.floor(x / across)];
    if (row >= rows || column >= columns) return undefined;
    const place = [(row * covers[0]) / rows, (column * covers[1]) / columns].map(Math.floor);
    return `row ${place[0]}, column ${place[1]}\ntile ${tiles[row * columns + column]}`;
  };
}

/** @type {Chart} */
function chip(pen, run) {
  const load = control("load").value;
  const [values, most] = [
    run.loads[load],
    highest(runs.map((other) => highest(other.loads[load]))),
  ];
  const format =
    load === "compute" ? (/** @type {number} */ value) => `${count(value)} cycles` : bytes;
  const cells = values.length / run.ipus;
  const columns = Math.min(cells, 2 ** Math.ceil(Math.log2(Math.sqrt(cells * 2 * run.ipus))));
  const size = Math.min(runs.length > 1 || cells < 256 ? 40 : 18, pen.width / columns);
  const [left, title, gap] = [
    (pen.width - size * columns) / 2,
    run.ipus > 1 ? 22 : 0,
    size > 4 ? 1 : 0,
  ];
  const block = title + Math.ceil(cells / columns) * size;
  pen.clear(block * run.ipus + 28);
  for (let ipu = 0; title && ipu < run.ipus; ipu++) {
    pen.text(`IPU ${ipu}`, left, ipu * block + 12, "left", "ink");
    pen.dashes("soft", left + 44, ipu * block + 12, left + size * columns, ipu * block + 12);
  }
  values.forEach((value, cell) => {
    const at = cell % cells;
    const y = Math.floor(cell / cells) * block + title + Math.floor(at / columns) * size;
    pen.cell(
      value ? heat(value / most) : "idle",
      left + (at % columns) * size,
      y,
      size - gap,
      size - gap,
    );
  });
  pen.key(block * run.ipus + 16, "0 (grey)", format(most));
  return (x, y) => {
    const [row, column] = [Math.floor(((y % block) - title) / size), Math.floor((x - left) / size)];
    const [ipu, at] = [Math.floor(y / block), row * columns + column];
    if (Math.min(row, column) < 0 || column >= columns || at >= cells || ipu >= run.ipus)
      return undefined;
    return `${cellName(run, ipu * cells + at)}\n${format(values[ipu * cells + at])}`;
  };
}

/**
 * Draws the axes and the limit of a memory chart around `plot`, which is given a way to draw a bar
 * between two parts of the width.
 * @param {Pen} pen
 * @param {Run} run
 * @param {(bar: (colour: string, from: number, to: number, value: number) => void) => void} plot
 */
function memoryChart(pen, run, plot) {
  const limits = control("used").checked ? [] : runs.map((other) => other.tileBytes);
  const most = highest([...limits, ...runs.map((other) => highest(other.loads.memory))]);
  const [floor, width] = [176, pen.width - LEFT];
  const heightOf = (/** @type {number} */ value) => (160 * value) / most;
  pen.clear(floor + 22);
  for (const value of [0, most / 2, most]) {
    pen.cell("line", LEFT, floor - heightOf(value), width, 1);
    pen.text(bytes(value), LEFT - 6, floor - heightOf(value), "right");
  }
  plot((colour, from, to, value) => {
    const height = Math.ceil(heightOf(value));
    if (value) pen.cell(colour, LEFT + from * width, floor - height, (to - from) * width, height);
  });
  const limit = floor - heightOf(run.tileBytes);
  if (run.tileBytes <= most) pen.dashes("bad", LEFT, limit, pen.width, limit);
  const label = `limit ${bytes(run.tileBytes)}${run.tileBytes > most ? `, ${(run.tileBytes / most).toFixed(1)}× this scale ↑` : ""}`;
  pen.text(label, pen.width, Math.max(8, limit - 8), "right", "bad");
}

/** @type {Chart} */
function tileMemory(pen, run) {
  const peaks = run.loads.memory;
  memoryChart(pen, run, (bar) =>
    peaks.forEach((peak, cell) => {
      bar(
        peak > run.tileBytes ? "bad" : "compute",
        cell / peaks.length,
        (cell + 1) / peaks.length,
        peak,
      );
    }),
  );
  pen.text("tile", LEFT - 6, 190, "right");
  pen.axis(190, (part) => count(Math.min(run.tiles - 1, Math.floor(part * run.tiles))));
  return (x) => {
    const cell = Math.floor(((x - LEFT) / (pen.width - LEFT)) * peaks.length);
    return cell in peaks ? `${cellName(run, cell)}\n${bytes(peaks[cell])}` : undefined;
  };
}

/** @type {Chart} */
function liveMemory(pen, run) {
  const scale = timeScale(run);
  let time = 0;
  const bars = run.spans.map((span) => ({
    span,
    from: time,
    to: (time += lengthOf(span) / scale),
  }));
  const faint = (/** @type {string} */ name) =>
    `color-mix(in srgb, ${colours[name]} 40%, ${colours.card})`;
  memoryChart(pen, run, (bar) =>
    bars.forEach(({ span, from, to }) => {
      bar(faint(span.fullest > run.tileBytes ? "bad" : "compute"), from, to, span.fullest);
      bar("compute", from, to, span.mean);
    }),
  );
  pen.text("cycles", LEFT - 6, 190, "right");
  pen.axis(190, (part) => brief(Math.round(part * scale)));
  return (x) => {
    const span = bars.find(({ to }) => x >= LEFT && x < LEFT + to * (pen.width - LEFT))?.span;
    return (
      span && `${spanName(span)}\nfullest tile ${bytes(span.fullest)}, mean ${bytes(span.mean)}`
    );
  };
}

/** @type {Record<string, Chart>} */
const charts = {
  timeline,
  matrix,
  input,
  chip,
  "tile-memory": tileMemory,
  "live-memory": liveMemory,
};

function draw(selector = "canvas") {
  // Every width is read before any height is set, so that the page is laid out once.
  const pens = all(selector).map((canvas) => new Pen(/** @type {HTMLCanvasElement} */ (canvas)));
  for (const pen of pens) {
    const chart = charts[pen.canvas.dataset.chart ?? ""];
    probes.set(pen.canvas, chart(pen, runs[indexOf(pen.canvas, "run")]));
  }
}

function drawAll() {
  readTheme();
  draw();
}

/** @param {HTMLElement} heading */
function sortBy(heading) {
  const table = /** @type {HTMLTableElement} */ (heading.closest("table"));
  const column = /** @type {HTMLTableCellElement} */ (heading).cellIndex;
  // Figures start with the largest; the first two columns, the order and the name, with the least.
  const ascends = heading.ariaSort ? heading.ariaSort === "descending" : column < 2;
  for (const other of all("th", table)) other.ariaSort = null;
  heading.ariaSort = ascends ? "ascending" : "descending";
  const { compare } = new Intl.Collator("en", { numeric: true });
  const keyOf = (/** @type {HTMLTableSectionElement} */ op) => {
    const cell = op.rows[0].cells[column];
    return cell.dataset.key ?? cell.textContent ?? "";
  };
  table.append(
    ...[...table.tBodies].toSorted((a, b) => compare(keyOf(a), keyOf(b)) * (ascends ? 1 : -1)),
  );
}

/** @type {(from: number, to: number) => void} */
function zoomTo(from, to) {
  zoom = { from, to };
  control("unzoom").disabled = to - from === 1;
  draw("#timeline canvas");
}

/** @param {HTMLElement} canvas */
function zoomOnDrag(canvas) {
  let start = NaN;
  const timeAt = (/** @type {number} */ x) => {
    const part = Math.min(1, Math.max(0, (x - LEFT) / (canvas.clientWidth - LEFT)));
    return zoom.from + part * (zoom.to - zoom.from);
  };
  canvas.addEventListener("pointerdown", (event) => {
    start = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", ({ offsetX, buttons }) => {
    const [from, to] = [Math.min(start, offsetX), Math.max(start, offsetX)];
    const outside = `linear-gradient(90deg, #0006 ${from}px, #000 0 ${to}px, #0006 0)`;
    canvas.style.maskImage = buttons ? outside : "";
  });
  canvas.addEventListener("pointerup", ({ offsetX }) => {
    const [from, to] = [timeAt(Math.min(start, offsetX)), timeAt(Math.max(start, offsetX))];
    if (Math.abs(start - offsetX) > 4 && to > from) zoomTo(from, to);
    canvas.style.maskImage = "";
    start = NaN;
  });
}

/** @param {PointerEvent} event */
function showTip({ target, offsetX, offsetY, clientX, clientY }) {
  const [tip, text] = [
    control("tip"),
    probes.get(/** @type {Element} */ (target))?.(offsetX, offsetY),
  ];
  tip.hidden = !text;
  tip.textContent = text ?? "";
  tip.style.left = "0";
  tip.style.left = `${Math.max(0, Math.min(clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(clientY + 16, innerHeight - tip.offsetHeight)}px`;
}

for (const heading of all(".ops th:has(button)"))
  heading.addEventListener("click", () => sortBy(heading));
for (const row of all("tr.op")) {
  row.addEventListener("click", () => {
    all("button", row)[0].ariaExpanded = String(row.parentElement?.classList.toggle("open"));
  });
}
all("#timeline canvas").forEach(zoomOnDrag);
control("unzoom").addEventListener("click", () => zoomTo(0, 1));
control("stretch")?.addEventListener("change", () => draw("#timeline canvas, #memory canvas"));
control("matrix-op").addEventListener("change", () => draw("#exchange canvas"));
control("load").addEventListener("change", () => draw("#chip canvas"));
control("used").addEventListener("change", () => draw("#memory canvas"));
control("theme").addEventListener("click", () => {
  document.documentElement.style.colorScheme = isDark ? "light" : "dark";
  drawAll();
});
addEventListener("pointermove", showTip);
addEventListener("resize", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
drawAll();
