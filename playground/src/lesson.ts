// A lesson, with its exercise.

import { type Child, button, byId, fill, make, prose } from "./dom";
import type { State } from "./state";
import type { Block, Catalogue, LessonPage } from "./types";

export interface Classroom {
  /** Puts a run of the lesson's scenario on the chip. */
  show(change: Pick<State, "edited" | "options">): void;
  check(): Promise<{ passed: boolean; text: string } | undefined>;
}

function block(part: Block, classroom: Classroom): HTMLElement {
  switch (part.kind) {
    case "text":
      return make("p", {}, ...prose(part.text));
    case "picture":
      // The picture is the library's own, and its colours follow the page only if it is inline.
      return make("figure", {}, document.createRange().createContextualFragment(part.svg));
    case "command": {
      const show = button("Show it on the chip", () =>
        classroom.show({ edited: null, options: part.options }),
      );
      const output = make(
        "pre",
        { tabIndex: 0 },
        make("b", {}, `$ ${part.command}\n`),
        part.output,
      );
      return make("div", { className: "command" }, output, show);
    }
  }
}

function exercise({ exercise: own }: LessonPage, classroom: Classroom, next: Child): HTMLElement {
  const verdict = make("p", { className: "verdict", role: "status" });
  const help = make("div", {});
  const check = button(
    "Check",
    async () => {
      const attempt = await classroom.check();
      verdict.className = `verdict ${attempt?.passed ? "better" : "worse"}`;
      fill(verdict, ...prose(attempt?.text ?? ""));
    },
    "primary",
  );
  const solve = () =>
    classroom.show({ edited: own.solved_scenario ?? null, options: own.solution });
  let hasHint = false;
  const ask = button("Give me a hint", () => {
    if (hasHint) {
      const show = button("Show the answer on the chip", solve);
      help.append(make("p", {}, ...prose(own.answer)), show);
      show.focus();
      ask.remove();
    } else {
      help.append(make("p", {}, ...prose(own.hint)));
      ask.textContent = "Tell me the answer";
      hasHint = true;
    }
  });
  const target = make("p", {}, make("strong", {}, "Target: "), ...prose(own.target));
  const buttons = make("p", { className: "row" }, check, ask);
  return make(
    "div",
    { className: "exercise" },
    make("h3", {}, "Exercise"),
    make("p", {}, ...prose(own.task)),
    target,
    buttons,
    verdict,
    help,
    next,
  );
}

export function showLesson(
  page: LessonPage | undefined,
  { lessons }: Catalogue,
  classroom: Classroom,
): void {
  const panel = byId("lesson", HTMLElement);
  panel.hidden = !page;
  document.body.classList.toggle("has-lesson", Boolean(page));
  if (!page) return fill(panel);
  const place = lessons.findIndex(({ name }) => name === page.name);
  const following = lessons[place + 1];
  const next =
    following &&
    make("p", {}, make("a", { href: `#lesson=${following.name}` }, `Next: ${following.title}`));
  fill(
    panel,
    make("p", { className: "note" }, `Lesson ${place + 1} of ${lessons.length}`),
    make("h2", {}, page.title),
    ...page.parts.flat().map((part) => block(part, classroom)),
    exercise(page, classroom, next),
  );
  panel.scrollTop = 0;
}
