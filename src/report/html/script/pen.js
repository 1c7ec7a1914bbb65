// The theme's colours, and drawing on a canvas.

/** @import {Run} from "./data.js" */
import { bandStart } from "./data.js";

/** The room left of a plot for its axis, in pixels. */
export const LEFT = 62;

export const theme = { isDark: false, colours: /** @type {Record<string, string>} */ ({}) };

export function readTheme() {
  const chosen = document.documentElement.style.colorScheme;
  theme.isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  // A canvas cannot resolve light-dark(), so an element does it.
  const sample = document.body.appendChild(document.createElement("i"));
  const names = "card ink soft line idle compute copy exchange stream stalls sync bad";
  for (const name of names.split(" ")) {
    sample.style.color = `var(--${name})`;
    theme.colours[name] = getComputedStyle(sample).color;
  }
  sample.remove();
}

/** A colour that stands out more from the page as `level` goes from 0 to 1. @param {number} level */
export function heat(level) {
  return theme.isDark
    ? `oklch(${0.4 + 0.5 * level} 0.13 ${285 - 185 * level})`
    : `oklch(${0.88 - 0.52 * level} ${0.08 + 0.07 * level} ${170 + 115 * level})`;
}

/** Draws on a canvas in CSS pixels. A colour is a name from the theme, or any CSS colour. */
export class Pen {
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

  /** @param {string} text */
  widthOf(text) {
    return this.context.measureText(text).width;
  }

  /** @type {(colour: string, x: number, y: number, width: number, height: number) => void} */
  box(colour, x, y, width, height) {
    this.context.fillStyle = theme.colours[colour] ?? colour;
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
    this.context.fillStyle = theme.colours[colour];
    this.context.textAlign = align;
    this.context.fillText(text, x, y);
  }

  /** @type {(colour: string, x: number, y: number, toX: number, toY: number) => void} */
  dashes(colour, x, y, toX, toY) {
    this.context.strokeStyle = theme.colours[colour];
    this.context.setLineDash([5, 3]);
    this.context.stroke(new Path2D(`M${x} ${y}L${toX} ${toY}`));
  }

  /**
   * As many labels along the plot's width as have room.
   * @type {(name: string, y: number, label: (part: number) => string) => void}
   */
  axis(name, y, label) {
    const width = this.width - LEFT;
    // The outer labels lie wholly inside the plot, and so reach half as far again.
    const gaps = [4, 2].find((many) => width / many > 1.5 * this.widthOf(label(1)) + 8) ?? 1;
    this.text(name, LEFT - 6, y, "right");
    for (let nth = 0; nth <= gaps; nth++) {
      const align = nth === 0 ? "left" : nth === gaps ? "right" : "center";
      this.text(label(nth / gaps), LEFT + (nth / gaps) * width, y, align);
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
    const [before, after] = [this.widthOf(low) + 6, this.widthOf(high) + 6];
    const length = Math.min(140, this.width - before - after);
    const left = (this.width - length + before - after) / 2;
    for (let x = 0; x < length; x++) this.cell(heat(x / length), left + x, y - 4, 1, 8);
    this.text(low, left - 6, y, "right");
    this.text(high, left + length + 6, y, "left");
  }
}
