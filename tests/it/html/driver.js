// Works the page of html.rs as a reader would, and leaves a verdict on its body.

// The escape keeps this script from ending its own element.
const HOSTILE = '\u003c/script><img src=x onerror="alert(1)">';

/** @type {string[]} */
const failures = [];
/** @type {(holds: unknown, claim: string) => void} */
const check = (holds, claim) => void (holds || failures.push(claim));
/** @type {(selector: string) => HTMLElement} */
const first = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
/** @type {(selector: string) => string} */
const pixels = (selector) => /** @type {HTMLCanvasElement} */ (first(selector)).toDataURL();

/** @type {(selector: string, action: () => void, claim: string) => void} */
function redraws(selector, action, claim) {
  const before = pixels(selector);
  action();
  check(pixels(selector) !== before, claim);
}

/** @type {(selector: string, value: string) => void} */
function choose(selector, value) {
  /** @type {HTMLSelectElement} */ (first(selector)).value = value;
  first(selector).dispatchEvent(new Event("change"));
}

for (const canvas of document.querySelectorAll("canvas")) {
  const image = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height);
  check(image?.data.some(Boolean), `${canvas.dataset.chart} is drawn`);
}

const table = /** @type {HTMLTableElement} */ (first("table.ops"));
const cycles = () => [...table.tBodies].map((op) => Number(op.rows[0].cells[2].dataset.key));
const descending = cycles().toSorted((a, b) => b - a);
check(`${cycles()}` !== `${descending}`, "the ops start unsorted");
first(".ops th:nth-child(3) button").click();
check(`${cycles()}` === `${descending}`, "a click sorts by cycles");
first(".ops th:nth-child(3) button").click();
check(`${cycles()}` === `${descending.toReversed()}`, "a second click reverses the order");

const sort = [...table.tBodies].find((op) => op.querySelector("button")?.textContent === HOSTILE);
check(sort && !sort.innerText.includes("compare and swap"), "steps start hidden");
sort?.querySelector("button")?.click();
check(sort?.innerText.includes("compare and swap"), "an op opens to its steps");

const caption = first("#exchange output").textContent;
redraws("#exchange canvas", () => choose("#matrix-op", HOSTILE), "an op has its own matrix");
redraws("#exchange canvas", () => choose("#matrix-op", "mean"), "so has another op");
check(first("#exchange output").textContent !== caption, "the matrix's total follows the op");
redraws("#chip canvas", () => choose("#load", "sent"), "the chip shows another load");
redraws("#memory canvas", () => first("#used").click(), "memory scales to what is used");
redraws("#timeline canvas", () => first("#theme").click(), "the charts follow the theme");

const { left, top, width } = first("#timeline canvas").getBoundingClientRect();
const pointer = { bubbles: true, clientX: left + width / 2, clientY: top + 40 };
first("#timeline canvas").dispatchEvent(new PointerEvent("pointermove", pointer));
check(
  first("#tip").textContent?.startsWith(HOSTILE),
  "the timeline names the op under the pointer",
);
check(!document.querySelector("img"), "a name stays text");

document.body.dataset.verdict = failures.join("; ") || "passed";
