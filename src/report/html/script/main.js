// Draws the charts, and draws them again when a control, the width or the theme changes.

import { charts, draw } from "./charts.js";
import { workCursor } from "./cursor.js";
import { control } from "./dom.js";
import { closeUp, input, workInputs } from "./inputs.js";
import { liveMemory, tileMemory } from "./memory.js";
import { readTheme, theme } from "./pen.js";
import { workTables } from "./tables.js";
import { chip, matrix } from "./tiles.js";
import { timeline, workTimeline } from "./timeline.js";

Object.assign(charts, {
  timeline,
  matrix,
  input,
  "close-up": closeUp,
  chip,
  "tile-memory": tileMemory,
  "live-memory": liveMemory,
});

let drawnWidth = 0;

function drawAll() {
  drawnWidth = innerWidth;
  readTheme();
  draw("canvas");
}

for (const [id, canvases] of Object.entries({
  stretch: "#timeline canvas, #memory canvas",
  "matrix-op": "#exchange canvas",
  load: "#chip canvas",
  shared: "#chip canvas",
  used: "#memory canvas",
})) {
  control(id)?.addEventListener("change", () => draw(canvases));
}
control("theme").addEventListener("click", () => {
  document.documentElement.style.colorScheme = theme.isDark ? "light" : "dark";
  drawAll();
});
// A phone changes the height as it scrolls.
addEventListener("resize", () => innerWidth !== drawnWidth && drawAll());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
drawAll();
workCursor();
workTimeline();
workInputs();
workTables();
