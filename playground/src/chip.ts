// The chip: cards of values for a small machine, or a field of tiles for a whole one.

import { ARROWS, byId, clamp, colour, fill, make, penOf } from "./dom";
import { bytes, count } from "./format";
import { COLOUR, type Moment, hasWork, isBusy, loadOf } from "./stages";
import type { Holding, Message, Outline, Scene } from "./types";

/** A machine of up to so many tiles has a card for each. */
const MAX_CARDS = 16;
/** The most values that a card shows of one variable, and that a message shows. */
const MAX_VALUES = 16;
const MAX_CARRIED = 4;

export interface View {
  outline: Outline;
  scene: Scene;
  moment: Moment;
  chosen: number | undefined;
  showsMemory: boolean;
}

interface Point {
  x: number;
  y: number;
}

/** A way to draw the tiles. */
interface Tiles {
  draw(pen: CanvasRenderingContext2D, view: View): void;
  centre(tile: number): Point;
}

/** Tells whether a tile's IPU has nothing to do in this step, and so stays out of its sync. */
function restingTest({ outline, scene }: View): (tile: number) => boolean {
  const ipuOf = (tile: number) => Math.floor(tile / outline.tiles_per_ipu);
  const working = new Set<number>();
  for (const [tile, activity] of scene.tiles.entries()) {
    if (hasWork(activity)) working.add(ipuOf(tile));
  }
  return (tile) => working.size > 0 && !working.has(ipuOf(tile));
}

export function valuesOf(holding: Holding, isOver: boolean): HTMLElement {
  const values = isOver ? holding.after : (holding.before ?? holding.after.map(() => "·"));
  const cells = values.slice(0, MAX_VALUES).map((value) => make("b", {}, value));
  const className = `holding ${holding.is_written && isOver ? "written" : ""}`;
  const more = values.length > MAX_VALUES && make("span", {}, `+${values.length - MAX_VALUES}`);
  return make(
    "span",
    { className },
    make("span", { className: "name" }, holding.name),
    ...cells,
    more,
  );
}

class Cards implements Tiles {
  #cards: HTMLButtonElement[];
  #shown: [Scene, boolean] | undefined;

  constructor(parent: HTMLElement, outline: Outline, choose: (tile: number) => void) {
    const tiles = outline.ipus * outline.tiles_per_ipu;
    this.#cards = Array.from({ length: tiles }, (_, tile) => {
      const card = make("button", { type: "button", className: "card" });
      card.addEventListener("click", () => choose(tile));
      return card;
    });
    parent.style.setProperty("--columns", String(tiles === 4 ? 2 : Math.min(tiles, 4)));
    fill(parent, ...this.#cards);
  }

  draw(_: CanvasRenderingContext2D, view: View): void {
    const { scene, moment, chosen } = view;
    if (this.#shown?.[0] !== scene || this.#shown[1] !== moment.isOver) this.#write(view);
    this.#shown = [scene, moment.isOver];
    const rests = restingTest(view);
    scene.tiles.forEach((activity, tile) => {
      const card = this.#cards[tile];
      if (!card) return;
      const isAtWork = isBusy(activity, moment) && !rests(tile);
      card.dataset.stage = isAtWork ? COLOUR[moment.stage.name] : "";
      card.ariaPressed = String(tile === chosen);
      const workers = isAtWork && moment.stage.name === "compute" ? activity.busy_workers : 0;
      card
        .querySelectorAll(".workers i")
        .forEach((dot, worker) => dot.classList.toggle("on", worker < workers));
    });
  }

  #write({ outline, scene, moment }: View): void {
    this.#cards.forEach((card, tile) => {
      const ipu = outline.ipus > 1 ? `, IPU ${Math.floor(tile / outline.tiles_per_ipu)}` : "";
      const workers = make(
        "span",
        { className: "workers" },
        ...Array.from({ length: outline.workers }, () => make("i", {})),
      );
      const holdings = scene.holdings.filter((holding) => holding.tile === tile);
      const held =
        !outline.has_values &&
        make("span", { className: "note" }, bytes(scene.tiles[tile]?.bytes_held ?? 0));
      const heading = make("span", { className: "heading" }, `Tile ${tile}${ipu}`, workers);
      fill(card, heading, held, ...holdings.map((holding) => valuesOf(holding, moment.isOver)));
    });
  }

  centre(tile: number): Point {
    const card = this.#cards[tile];
    if (!card) return { x: 0, y: 0 };
    return { x: card.offsetLeft + card.offsetWidth / 2, y: card.offsetTop + card.offsetHeight / 2 };
  }
}

/** Tiles in the order of their numbers, with a block for each IPU. */
class Field implements Tiles {
  readonly columns: number;
  #perIpu: number;
  #rows: number;
  #ipusAcross: number;
  #ipusDown: number;
  #size = 0;

  constructor({ ipus, tiles_per_ipu }: Outline) {
    this.#perIpu = tiles_per_ipu;
    // An Mk2's 1,472 tiles fill 46 columns exactly.
    this.columns = Math.min(Math.ceil(Math.sqrt(tiles_per_ipu * 1.4)), tiles_per_ipu);
    this.#rows = Math.ceil(tiles_per_ipu / this.columns);
    this.#ipusAcross = Math.ceil(Math.sqrt(ipus));
    this.#ipusDown = Math.ceil(ipus / this.#ipusAcross);
  }

  /** In tiles, with an empty line between IPUs. */
  get #extent(): Point {
    return {
      x: this.#ipusAcross * (this.columns + 1) - 1,
      y: this.#ipusDown * (this.#rows + 1) - 1,
    };
  }

  get aspect(): number {
    return this.#extent.x / this.#extent.y;
  }

  centre(tile: number): Point {
    const ipu = Math.floor(tile / this.#perIpu);
    const own = tile % this.#perIpu;
    const column = (ipu % this.#ipusAcross) * (this.columns + 1) + (own % this.columns);
    const row =
      Math.floor(ipu / this.#ipusAcross) * (this.#rows + 1) + Math.floor(own / this.columns);
    return { x: (column + 0.5) * this.#size, y: (row + 0.5) * this.#size };
  }

  tileAt({ x, y }: Point): number | undefined {
    const [column, row] = [Math.floor(x / this.#size), Math.floor(y / this.#size)];
    const ipu =
      Math.floor(row / (this.#rows + 1)) * this.#ipusAcross +
      Math.floor(column / (this.columns + 1));
    const across = column % (this.columns + 1);
    const own = (row % (this.#rows + 1)) * this.columns + across;
    return across < this.columns && own < this.#perIpu ? ipu * this.#perIpu + own : undefined;
  }

  draw(pen: CanvasRenderingContext2D, view: View): void {
    const { outline, scene, moment, chosen, showsMemory } = view;
    const rests = restingTest(view);
    this.#size = pen.canvas.clientWidth / this.#extent.x;
    const side = this.#size > 4 ? this.#size * 0.86 : this.#size;
    const square = (tile: number): [number, number, number, number] => {
      const { x, y } = this.centre(tile);
      return [x - side / 2, y - side / 2, side, side];
    };
    pen.fillStyle = colour("idle");
    scene.tiles.forEach((_, tile) => pen.fillRect(...square(tile)));

    const loads = scene.tiles.map((tile) =>
      showsMemory ? tile.bytes_held : loadOf(tile, moment.stage.name),
    );
    const most = showsMemory ? outline.tile_bytes : loads.reduce((a, b) => Math.max(a, b), 1);
    const [usual, over] = [
      colour(showsMemory ? "memory" : COLOUR[moment.stage.name]),
      colour("worse"),
    ];
    // Messages are drawn over the tiles, which must leave them room to show.
    const strength = !showsMemory && moment.stage.name === "exchange" ? 0.55 : 1;
    scene.tiles.forEach((activity, tile) => {
      const load = loads[tile] ?? 0;
      if (load === 0 || (rests(tile) && !showsMemory)) return;
      pen.fillStyle = load > most ? over : usual;
      pen.globalAlpha =
        showsMemory || isBusy(activity, moment)
          ? strength * (0.2 + 0.8 * Math.min(load / most, 1))
          : 0.14;
      pen.fillRect(...square(tile));
    });
    pen.globalAlpha = 1;
    if (chosen !== undefined) {
      Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 2 });
      pen.strokeRect(...square(chosen));
    }
  }
}

/** A point on an arc, so that messages both ways between two tiles pass each other. */
function along(from: Point, to: Point, part: number): Point {
  const bend = 0.5 * part * (1 - part);
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  return { x: from.x + dx * part - dy * bend, y: from.y + dy * part + dx * bend };
}

function carried({ values, bytes: size }: Message): string {
  if (values.length === 0) return bytes(size);
  return values.slice(0, MAX_CARRIED).join(" ") + (values.length > MAX_CARRIED ? " …" : "");
}

function drawMessages(pen: CanvasRenderingContext2D, tiles: Tiles, { scene, moment }: View): void {
  const hasLabels = tiles instanceof Cards && scene.messages.length <= 2 * MAX_CARDS;
  const [strong, paper] = [colour("message"), colour("paper")];
  Object.assign(pen, {
    strokeStyle: strong,
    lineWidth: hasLabels ? 2 : 1,
    textAlign: "center",
    textBaseline: "middle",
  });
  pen.font = `600 12px ${colour("mono")}`;
  for (const message of scene.messages) {
    const flight = message.end + moment.frame.phases.latency - message.start;
    const part = clamp((moment.cycles - message.start) / Math.max(flight, 1), 0, 1);
    if (part === 0) continue;
    for (const receiver of message.to) {
      const [from, to] = [tiles.centre(message.from), tiles.centre(receiver)];
      const head = along(from, to, part);
      const middle = along(from, to, part / 2);
      pen.globalAlpha = hasLabels ? 0.55 : part < 1 ? 0.3 : 0.08;
      pen.beginPath();
      pen.moveTo(from.x, from.y);
      pen.quadraticCurveTo(
        2 * middle.x - (from.x + head.x) / 2,
        2 * middle.y - (from.y + head.y) / 2,
        head.x,
        head.y,
      );
      pen.stroke();
      if (part === 1 && !hasLabels) continue;
      Object.assign(pen, { globalAlpha: 1, fillStyle: strong });
      // A label stops short of its tile, and so leaves that tile's own values in view.
      const { x, y } = hasLabels ? along(from, to, Math.min(part, 0.7)) : head;
      const [width, height] = hasLabels
        ? [pen.measureText(carried(message)).width + 14, 20]
        : [4.5, 4.5];
      pen.beginPath();
      pen.roundRect(x - width / 2, y - height / 2, width, height, height / 2);
      pen.fill();
      pen.fillStyle = paper;
      if (hasLabels) pen.fillText(carried(message), x, y + 0.5);
    }
  }
}

export class Chip {
  #box = byId("chip", HTMLElement);
  #cards = byId("cards", HTMLElement);
  #canvas = byId("field", HTMLCanvasElement);
  #tiles: Tiles | undefined;
  #view: View | undefined;
  #choose: (tile: number) => void;

  constructor(choose: (tile: number) => void) {
    this.#choose = choose;
    new ResizeObserver(() => this.#view && this.draw(this.#view)).observe(this.#box);
    this.#canvas.addEventListener("click", ({ offsetX, offsetY }) => {
      const tile =
        this.#tiles instanceof Field ? this.#tiles.tileAt({ x: offsetX, y: offsetY }) : undefined;
      if (tile !== undefined && this.#view?.scene.tiles[tile]) choose(tile);
    });
    this.#canvas.addEventListener("keydown", (event) => {
      const arrow = ARROWS[event.key];
      if (!arrow || !this.#view || !(this.#tiles instanceof Field)) return;
      event.preventDefault();
      const { chosen, scene } = this.#view;
      const next = chosen === undefined ? 0 : chosen + arrow[0] * this.#tiles.columns + arrow[1];
      choose(clamp(next, 0, scene.tiles.length - 1));
    });
  }

  /** Lays out a machine's tiles, and says whether they have cards. */
  build(outline: Outline): boolean {
    const total = outline.ipus * outline.tiles_per_ipu;
    const hasCards = total <= MAX_CARDS;
    fill(this.#cards);
    this.#view = undefined;
    this.#tiles = hasCards ? new Cards(this.#cards, outline, this.#choose) : new Field(outline);
    this.#box.style.setProperty(
      "--aspect",
      this.#tiles instanceof Field ? String(this.#tiles.aspect) : "",
    );
    this.#box.classList.toggle("whole", !hasCards);
    this.#canvas.tabIndex = hasCards ? -1 : 0;
    this.#canvas.ariaHidden = String(hasCards);
    this.#canvas.ariaLabel = `${count(total)} tiles. The arrow keys choose one.`;
    penOf(this.#canvas);
    return hasCards;
  }

  draw(view: View): void {
    if (!this.#tiles) return;
    this.#view = view;
    const pen = penOf(this.#canvas);
    this.#tiles.draw(pen, view);
    if (view.moment.stage.name === "exchange") drawMessages(pen, this.#tiles, view);
  }
}
