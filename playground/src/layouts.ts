// Choosing an input's layout by name, or painting one.

import { ARROWS, byId, clamp, colour, download, fill, make, penOf } from "./dom";
import { count, counted, tileColour } from "./format";
import type { State } from "./state";
import type { Input, Painting, Profile, TileMap } from "./types";
import { including, layoutFile, valueOf, without } from "./words";

/** The most cells along each side of a painting. */
const MAX_CELLS = 16;
/** The most tiles that have a swatch. */
const MAX_SWATCHES = 16;

type Change = Pick<State, "options" | "paintings">;

/** The layouts that are worth a try for a shape. */
function namedLayouts(shape: number[], tiles: number): string[] {
  const axes = shape.map((_, axis) => axis).filter((axis) => (shape[axis] ?? 1) > 1);
  const only = (axis: number) =>
    shape.map((size, other) => (other === axis ? Math.min(size, tiles) : 1)).join("x");
  const names = ["linear", "tile:0"];
  for (const axis of axes) names.push(`grid:${only(axis)}`, `cyclic:${only(axis)}`);
  if (axes.length > 1) {
    const side = Math.floor(Math.sqrt(tiles));
    names.push(
      `grid:${shape.map((size, axis) => (axes.slice(-2).includes(axis) ? Math.min(size, side) : 1)).join("x")}`,
    );
    for (const axis of axes) names.push(`rows:${axis}`, `axis-last:${axis}`);
  }
  return [...new Set(names)];
}

/** Picks so many of the items, from the middles of equal parts. */
function thinned<Item>(items: Item[], most: number): Item[] {
  const length = Math.min(items.length, most);
  return Array.from(
    { length },
    (_, index) => items[Math.floor(((index + 0.5) * items.length) / length)] as Item,
  );
}

/** For each tile, its intervals of the flattened tensor, as the layout `file:` reads them. */
function intervalsOf({ shape, cells }: Painting): [number, number][][] {
  const columns = shape.at(-1) ?? 1;
  const rows = shape.slice(0, -1).reduce((product, size) => product * size, 1);
  const tiles = Array.from({ length: Math.max(...cells.flat()) + 1 }, (): [number, number][] => []);
  for (let row = 0; row < rows; row++) {
    const line = cells[Math.floor((row * cells.length) / rows)] ?? [];
    line.forEach((tile, cell) => {
      const edge = (index: number) => row * columns + Math.ceil((index * columns) / line.length);
      const last = tiles[tile]?.at(-1);
      if (last?.[1] === edge(cell)) last[1] = edge(cell + 1);
      else tiles[tile]?.push([edge(cell), edge(cell + 1)]);
    });
  }
  return tiles;
}

export class Layouts {
  #tensor = byId("tensor", HTMLSelectElement);
  #layout = byId("layout", HTMLSelectElement);
  #brush = byId("brush", HTMLInputElement);
  #canvas = byId("map", HTMLCanvasElement);
  #paint = byId("paint", HTMLInputElement);
  #fetchMap: (input: string) => Promise<TileMap | undefined>;
  #onChange: (change: Change) => void;
  #chosen: Change = { options: [], paintings: [] };
  #profile: Profile | undefined;
  #map: TileMap | undefined;
  /** The painting as it stands, while painting is on. */
  #cells: number[][] | undefined;
  #cursor = { row: 0, column: 0 };
  #isDirty = false;

  constructor(
    fetchMap: (input: string) => Promise<TileMap | undefined>,
    onChange: (change: Change) => void,
  ) {
    this.#fetchMap = fetchMap;
    this.#onChange = onChange;
    this.#tensor.addEventListener("change", () => void this.#showInput());
    this.#layout.addEventListener("change", () => this.#pick(this.#layout.value));
    this.#paint.addEventListener("change", () => this.#showMap());
    byId("save-layout", HTMLButtonElement).addEventListener("click", () => {
      const painting = this.#painting;
      if (painting)
        download(
          layoutFile(painting.tensor),
          JSON.stringify(intervalsOf(painting)),
          "application/json",
        );
    });
    new ResizeObserver(() => this.draw()).observe(this.#canvas);
    this.#listenToPainter();
  }

  get #input(): Input | undefined {
    return this.#profile?.inputs.find(({ name }) => name === this.#tensor.value);
  }

  get #painting(): Painting | undefined {
    return this.#chosen.paintings.find(({ tensor }) => tensor === this.#tensor.value);
  }

  /** One replica's tiles. */
  get #tiles(): number {
    return (this.#profile?.target.total_tiles ?? 1) / (this.#profile?.settings.replicas ?? 1);
  }

  show(profile: Profile, chosen: Change): void {
    this.#profile = profile;
    this.#chosen = chosen;
    const was = this.#tensor.value;
    const inputs = profile.inputs.filter(({ shape }) => !shape.includes(0));
    const option = ({ name, dtype, shape }: Input) =>
      make("option", { value: name, selected: name === was }, `${name}: ${dtype}[${shape}]`);
    fill(this.#tensor, ...inputs.map(option));
    byId("layouts", HTMLElement).hidden = inputs.length === 0;
    this.#brush.max = String(this.#tiles - 1);
    const swatches = Array.from({ length: Math.min(this.#tiles, MAX_SWATCHES) }, (_, tile) => {
      const swatch = make(
        "button",
        {
          type: "button",
          style: `background: ${tileColour(tile)}`,
          ariaLabel: `Paint with tile ${tile}`,
        },
        String(tile),
      );
      swatch.addEventListener("click", () => (this.#brush.valueAsNumber = tile));
      return swatch;
    });
    fill(byId("swatches", HTMLElement), ...swatches);
    void this.#showInput();
  }

  async #showInput(): Promise<void> {
    const input = this.#input;
    if (!input) return;
    const given = valueOf(this.#chosen.options, "layout", input.name);
    const isDefault = given === undefined && !this.#painting;
    const names = new Set([...namedLayouts(input.shape, this.#tiles), ...(given ? [given] : [])]);
    fill(
      this.#layout,
      make("option", { value: "" }, isDefault ? `${input.layout} (default)` : "default"),
      ...[...names].map((name) => make("option", { value: name, selected: name === given }, name)),
      this.#painting && make("option", { selected: true, disabled: true }, "painted"),
    );
    byId("save-layout", HTMLElement).hidden = !this.#painting;
    const map = await this.#fetchMap(input.name);
    if (!map || input !== this.#input) return;
    this.#map = map;
    const size = `${count(map.total_rows)} × ${count(map.total_columns)}`;
    fill(
      byId("map-note", HTMLElement),
      `${size} elements on ${counted(input.tiles_used, "tile")}, with a colour for each tile.`,
    );
    if (!this.#isDirty) this.#showMap();
  }

  #showMap(): void {
    const rows = this.#map?.rows ?? [];
    const cells =
      this.#painting?.cells ?? thinned(rows, MAX_CELLS).map((row) => thinned(row, MAX_CELLS));
    this.#cells = this.#paint.checked ? structuredClone(cells) : undefined;
    byId("palette", HTMLElement).hidden = !this.#paint.checked;
    this.#canvas.classList.toggle("painting", this.#paint.checked);
    this.#canvas.tabIndex = this.#paint.checked ? 0 : -1;
    this.draw();
  }

  #pick(layout: string): void {
    const name = this.#tensor.value;
    const { options, paintings } = this.#chosen;
    this.#onChange({
      options: (layout ? including : without)(options, [["layout", `${name}=${layout}`]]),
      paintings: paintings.filter(({ tensor }) => tensor !== name),
    });
  }

  #listenToPainter(): void {
    const canvas = this.#canvas;
    const stroke = ({ offsetX, offsetY }: PointerEvent) => {
      const [rows, columns] = [this.#cells?.length ?? 0, this.#cells?.[0]?.length ?? 0];
      this.#moveTo(
        Math.floor((offsetY / canvas.clientHeight) * rows),
        Math.floor((offsetX / canvas.clientWidth) * columns),
      );
      this.#dab();
    };
    canvas.addEventListener("pointerdown", (event) => {
      if (!this.#cells) return;
      canvas.setPointerCapture(event.pointerId);
      stroke(event);
    });
    canvas.addEventListener(
      "pointermove",
      (event) => canvas.hasPointerCapture(event.pointerId) && stroke(event),
    );
    canvas.addEventListener("lostpointercapture", () => this.#finishStroke());
    canvas.addEventListener("keydown", (event) => {
      const arrow = ARROWS[event.key];
      const paints = event.key === " " || event.key === "Enter";
      if (!this.#cells || !(arrow || paints)) return;
      event.preventDefault();
      if (arrow) this.#moveTo(this.#cursor.row + arrow[0], this.#cursor.column + arrow[1]);
      if (paints || event.shiftKey) this.#dab();
      this.draw();
    });
    canvas.addEventListener("keyup", () => this.#finishStroke());
    for (const name of ["focus", "blur"]) canvas.addEventListener(name, () => this.draw());
  }

  #moveTo(row: number, column: number): void {
    const [rows, columns] = [this.#cells?.length ?? 1, this.#cells?.[0]?.length ?? 1];
    this.#cursor = { row: clamp(row, 0, rows - 1), column: clamp(column, 0, columns - 1) };
  }

  #dab(): void {
    const line = this.#cells?.[this.#cursor.row];
    const tile = clamp(Math.floor(this.#brush.valueAsNumber || 0), 0, this.#tiles - 1);
    if (!line || line[this.#cursor.column] === tile) return;
    line[this.#cursor.column] = tile;
    this.#isDirty = true;
    this.draw();
  }

  #finishStroke(): void {
    const input = this.#input;
    if (!this.#isDirty || !input || !this.#cells) return;
    this.#isDirty = false;
    const { options, paintings } = this.#chosen;
    const painting = {
      tensor: input.name,
      shape: input.shape,
      cells: structuredClone(this.#cells),
    };
    this.#chosen = {
      options: without(options, [["layout", `${input.name}=`]]),
      paintings: [...paintings.filter(({ tensor }) => tensor !== input.name), painting],
    };
    this.#onChange(this.#chosen);
  }

  draw(): void {
    const cells = this.#cells ?? this.#map?.rows ?? [];
    const [rows, columns] = [cells.length, cells[0]?.length ?? 0];
    this.#canvas.style.aspectRatio = String(clamp(columns / Math.max(rows, 1), 1, 6));
    const pen = penOf(this.#canvas);
    const [width, height] = [this.#canvas.clientWidth / columns, this.#canvas.clientHeight / rows];
    const gap = Math.min(width, height) > 8 ? 1 : -0.5;
    Object.assign(pen, {
      font: `11px ${colour("sans")}`,
      textAlign: "center",
      textBaseline: "middle",
    });
    cells.forEach((line, row) => {
      line.forEach((tile, column) => {
        pen.fillStyle = tileColour(tile);
        pen.fillRect(column * width, row * height, width - gap, height - gap);
        pen.fillStyle = "#222";
        if (height >= 13 && width >= 7 * String(tile).length + 3)
          pen.fillText(String(tile), (column + 0.5) * width, (row + 0.5) * height);
      });
    });
    if (this.#cells && this.#canvas.matches(":focus-visible")) {
      Object.assign(pen, { strokeStyle: "#111", lineWidth: 2 });
      pen.strokeRect(
        this.#cursor.column * width + 1,
        this.#cursor.row * height + 1,
        width - 3,
        height - 3,
      );
    }
  }
}
