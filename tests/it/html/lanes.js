// Looks at the lanes of a pipelined, replicated run, and leaves a verdict on the page's body.

/** @type {(selector: string) => DOMRect[]} */
const boxes = (selector) =>
  Array.from(document.querySelectorAll(selector), (element) => element.getBoundingClientRect());
/** @type {(box: DOMRect) => number} */
const middle = (box) => box.top + box.height / 2;
/** @type {(canvas: HTMLCanvasElement) => boolean | undefined} */
const isDrawn = (canvas) =>
  canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);

const [names, first] = [boxes(".names span"), boxes('.plot i[title^="forward, micro-batch 1\\a"]')];
const claims = {
  "every chart is drawn": [...document.querySelectorAll("canvas")].every(isDrawn),
  "each IPU has a lane": names.length === 4 && first.length === 3,
  "a block lies in its lane": first.every(
    (box, ipu) => Math.abs(middle(box) - middle(names[ipu])) < 3,
  ),
  "a micro-batch moves on": first.every((box, ipu) => !ipu || box.left >= first[ipu - 1].right),
};
const failures = Object.entries(claims).filter(([, holds]) => !holds);
document.body.dataset.verdict = failures.map(([claim]) => claim).join("; ") || "passed";
