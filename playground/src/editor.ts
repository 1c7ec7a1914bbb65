// The scenario's text, with a mistake shown on its line.

import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { HighlightStyle, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { toml } from "@codemirror/legacy-modes/mode/toml";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { Annotation } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";

import { clamp } from "./dom";
import type { Refused } from "./simulator";

/** It marks a change that the page made, and not the user. */
const fromPage = Annotation.define<boolean>();

const COLOURS = HighlightStyle.define([
  { tag: tags.comment, color: "var(--faint)", fontStyle: "italic" },
  { tag: tags.string, color: "var(--string)" },
  { tag: tags.number, color: "var(--number)" },
  { tag: tags.atom, color: "var(--accent)", fontWeight: "600" },
]);

export class Editor {
  #view: EditorView;

  constructor(parent: HTMLElement, onEdit: (text: string) => void) {
    const listener = EditorView.updateListener.of(({ docChanged, transactions, state }) => {
      if (docChanged && !transactions.some((each) => each.annotation(fromPage)))
        onEdit(state.doc.toString());
    });
    this.#view = new EditorView({
      parent,
      extensions: [
        lineNumbers(),
        lintGutter(),
        history(),
        keymap.of([...defaultKeymap, ...historyKeymap]),
        StreamLanguage.define(toml),
        syntaxHighlighting(COLOURS),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": "The scenario" }),
        listener,
      ],
    });
  }

  show(text: string): void {
    const { doc } = this.#view.state;
    if (doc.toString() === text) return;
    const changes = { from: 0, to: doc.length, insert: text };
    this.#view.dispatch({ changes, annotations: fromPage.of(true) });
  }

  /** Marks the line of a mistake, or with none clears the mark. */
  mark(mistake?: Refused): void {
    const { state } = this.#view;
    const diagnostics = [];
    if (mistake?.line) {
      const { from, to } = state.doc.line(clamp(mistake.line, 1, state.doc.lines));
      diagnostics.push({ from, to, severity: "error" as const, message: mistake.message });
    }
    this.#view.dispatch(setDiagnostics(state, diagnostics));
  }
}
