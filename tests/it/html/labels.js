// Looks for figures that overlap and labels that are cut, and leaves a verdict on the page's body.

/** @type {(selector: string) => HTMLElement[]} */
const elements = (selector) => Array.from(document.querySelectorAll(selector));

/** Whether a label is whole, is out of sight, or is cut. @param {HTMLElement} label */
function stateOf(label) {
  const own = label.getBoundingClientRect();
  const block = (label.parentElement ?? label).getBoundingClientRect();
  if (own.top >= block.bottom - 0.5) return "hidden";
  return own.left >= block.left - 0.5 && own.right <= block.right + 0.5 ? "whole" : "cut";
}

const claims = {
  "no figure leaves its box": elements("dd b").every((b) => b.scrollWidth <= b.clientWidth),
  "no label is cut": elements(".plot :is(b, i) span").every((span) => stateOf(span) !== "cut"),
  "a wide block has its number": elements(".plot .both span").every(
    (span) => stateOf(span) === "whole",
  ),
};
const failures = Object.entries(claims).filter(([, holds]) => !holds);
document.body.dataset.verdict = failures.map(([claim]) => claim).join("; ") || "passed";
