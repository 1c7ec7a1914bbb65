// One step against the clock: when each of a few tiles sends, receives, copies and computes.

import { byId, colour, penOf } from "./dom";
import { count } from "./format";
import { COLOUR, type Moment, cyclesAtWork, stagesOf } from "./stages";
import type { Scene } from "./types";

/** Sizes in pixels. */
const ROW = 22;
const AXIS = 18;
const GAP = 10;

export function drawPorts(scene: Scene, moment: Moment): void {
  const canvas = byId("ports", HTMLCanvasElement);
  canvas.style.height = `${scene.ports.length * ROW + AXIS}px`;
  const pen = penOf(canvas);
  pen.font = `12px ${colour("sans")}`;
  pen.textBaseline = "middle";
  const labels = scene.ports.map(
    ({ tile, reason }) => `Tile ${tile}${reason ? `, ${reason}` : ""}`,
  );
  const left = GAP + Math.max(0, ...labels.map((label) => pen.measureText(label).width));
  const stages = stagesOf(moment.frame);
  const total = stages.reduce((sum, stage) => sum + stage.cycles, 0);
  const xOf = (cycle: number) =>
    left + ((canvas.clientWidth - left - 1) * cycle) / Math.max(total, 1);
  const bar = (name: string, start: number, end: number, top: number, height: number) => {
    pen.fillStyle = colour(name);
    if (end > start) pen.fillRect(xOf(start), top, Math.max(xOf(end) - xOf(start), 1), height);
  };

  scene.ports.forEach(({ tile, sends, receives }, row) => {
    const top = row * ROW + 2;
    const height = ROW - 5;
    const activity = scene.tiles[tile];
    bar("idle", 0, total, top, height);
    pen.fillStyle = colour("faint");
    pen.fillText(labels[row] ?? "", 0, top + height / 2);
    for (const stage of stages) {
      const { name, start } = stage;
      if (name === "exchange") {
        for (const [from, to] of sends) bar("message", start + from, start + to, top, height / 2);
        for (const [from, to] of receives)
          bar("exchange", start + from, start + to, top + height / 2, height / 2);
      } else if (activity) {
        bar(COLOUR[name], start, start + cyclesAtWork(activity, stage), top, height);
      }
    }
  });

  const bottom = scene.ports.length * ROW;
  pen.fillStyle = colour("ink");
  pen.fillRect(xOf(moment.stage.start + moment.cycles) - 1, 0, 2, bottom);
  pen.fillStyle = colour("faint");
  pen.textAlign = "left";
  pen.fillText("0", left, bottom + AXIS / 2);
  pen.textAlign = "right";
  pen.fillText(`${count(total)} cycles`, canvas.clientWidth, bottom + AXIS / 2);
  pen.textAlign = "left";
}
