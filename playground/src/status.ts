// What the page says of work in hand, and of mistakes.

import { byId, fill, prose } from "./dom";

/** Work that ends sooner than this is not announced, so that the page does not flicker. */
const PATIENCE_MS = 250;

export class Status {
  #busy = byId("busy", HTMLElement);
  #mistake = byId("mistake", HTMLElement);
  #inHand = 0;

  /** Shows the button that stops it, for as long as the work takes. */
  async during<Result>(work: Promise<Result>): Promise<Result> {
    this.#inHand++;
    const timer = setTimeout(() => (this.#busy.hidden = false), PATIENCE_MS);
    try {
      return await work;
    } finally {
      clearTimeout(timer);
      if (--this.#inHand === 0) this.#busy.hidden = true;
    }
  }

  /** While there is a mistake, the figures are those of an earlier run, and are greyed. */
  say(mistake: string | undefined, makesStale = true): void {
    fill(this.#mistake, ...prose(mistake ?? ""));
    if (makesStale) document.body.classList.toggle("stale", mistake !== undefined);
  }
}
