// Finding the page's elements.

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
export const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));
/** @type {(id: string) => HTMLInputElement} */
export const control = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** The number in the nearest `data-KEY`. @type {(element: Element, key: string) => number} */
export const indexOf = (element, key) =>
  Number(element.closest(`[data-${key}]`)?.getAttribute(`data-${key}`));
