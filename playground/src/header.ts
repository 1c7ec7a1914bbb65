// The menus, the model's file, the link and the theme.

import { byId, fill, make } from "./dom";
import { copy } from "./results";
import type { State } from "./state";
import type { Catalogue } from "./types";

const THEME = "ipusim playground: theme";

export interface Doors {
  open(kind: "example" | "lesson", name: string): void;
  openFile(file: File): void;
  /** The address of the page as it stands. */
  link(): string;
  redraw(): void;
}

export function buildHeader({ examples, lessons }: Catalogue, doors: Doors): void {
  const entries = {
    lesson: lessons.map(({ name, title }, index) =>
      make("option", { value: name }, `${index + 1}. ${title}`),
    ),
    example: examples.map(({ name, about }) => make("option", { value: name, title: about }, name)),
  };
  for (const kind of ["lesson", "example"] as const) {
    const menu = byId(`${kind}s`, HTMLSelectElement);
    fill(
      menu,
      make("option", { value: "", disabled: true }, kind === "lesson" ? "Lessons" : "Examples"),
      ...entries[kind],
    );
    menu.addEventListener("change", () => doors.open(kind, menu.value));
  }
  const share = byId("share", HTMLButtonElement);
  share.addEventListener("click", () => void copy(doors.link(), share));
  takeFiles(doors);
  offerThemes(doors);
}

export function showInHeader({ kind, name }: State): void {
  byId("lessons", HTMLSelectElement).value = kind === "lesson" ? name : "";
  byId("examples", HTMLSelectElement).value = kind === "example" ? name : "";
  document.title = `${name} · ipusim playground`;
}

function takeFiles(doors: Doors): void {
  const chooser = byId("file", HTMLInputElement);
  chooser.addEventListener("change", () => {
    const file = chooser.files?.[0];
    if (file) doors.openFile(file);
    // Choosing the same file again must count as a change.
    chooser.value = "";
  });
  for (const name of ["dragover", "dragleave", "drop"] as const) {
    const listener = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      event.stopPropagation();
      document.body.classList.toggle("dropping", name === "dragover");
      const file = event.dataTransfer.files[0];
      if (name === "drop" && file) doors.openFile(file);
    };
    document.addEventListener(name, listener, { capture: true });
  }
}

function offerThemes(doors: Doors): void {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const toggle = byId("theme", HTMLButtonElement);
  const apply = (isDark: boolean) => {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    toggle.textContent = isDark ? "Light" : "Dark";
    doors.redraw();
  };
  const kept = () => {
    try {
      return localStorage.getItem(THEME);
    } catch {
      return null;
    }
  };
  apply((kept() ?? (system.matches ? "dark" : "light")) === "dark");
  system.addEventListener("change", () => kept() === null && apply(system.matches));
  toggle.addEventListener("click", () => {
    const isDark = document.documentElement.dataset.theme !== "dark";
    apply(isDark);
    localStorage.setItem(THEME, isDark ? "dark" : "light");
  });
}
