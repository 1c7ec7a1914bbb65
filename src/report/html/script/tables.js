// Sorting the table of ops and opening its rows, and copying commands.

import { all } from "./dom.js";

/** @param {HTMLElement} heading */
function sortBy(heading) {
  const table = /** @type {HTMLTableElement} */ (heading.closest("table"));
  const column = /** @type {HTMLTableCellElement} */ (heading).cellIndex;
  // Figures start with the largest, and a heading says so if its column does not.
  const ascends = heading.ariaSort
    ? heading.ariaSort === "descending"
    : heading.dataset.first === "ascending";
  for (const other of all("th", table)) other.ariaSort = null;
  heading.ariaSort = ascends ? "ascending" : "descending";
  const { compare } = new Intl.Collator("en", { numeric: true });
  const keyOf = (/** @type {HTMLTableSectionElement} */ op) => {
    const cell = op.rows[0].cells[column];
    return cell.dataset.key ?? (all("button", cell)[0] ?? cell).textContent ?? "";
  };
  table.append(
    ...[...table.tBodies].toSorted((a, b) => compare(keyOf(a), keyOf(b)) * (ascends ? 1 : -1)),
  );
  table.parentElement?.scrollTo({ top: 0 });
}

/** Where the browser refuses the clipboard, the text is left selected. @param {HTMLElement} button */
async function copyBeside(button) {
  const code = all(".copied", button.parentElement ?? button)[0];
  getSelection()?.selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

export function workTables() {
  for (const heading of all(".ops th:has(button)")) {
    heading.addEventListener("click", () => sortBy(heading));
  }
  for (const row of all("tr.op")) {
    row.addEventListener("click", ({ target }) => {
      if (target instanceof HTMLAnchorElement) return;
      all("button", row)[0].ariaExpanded = String(row.parentElement?.classList.toggle("open"));
    });
  }
  for (const button of all(".copier")) {
    button.addEventListener("click", () => copyBeside(button));
  }
}
