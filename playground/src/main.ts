// The playground: it holds the state, runs it, and hands each part of the page its share.

import { showCost } from "./cost";
import { byId } from "./dom";
import { Editor } from "./editor";
import { buildHeader, showInHeader } from "./header";
import { Layouts } from "./layouts";
import { showLesson } from "./lesson";
import { Player } from "./player";
import { Results } from "./results";
import { Session } from "./session";
import { LIKELY_SERVING, Settings, likelySize } from "./settings";
import { Refused, Stopped } from "./simulator";
import {
  type Bookmark,
  type State,
  addressOf,
  fresh,
  jobOf,
  keepAddress,
  lastAddress,
  originalOf,
  readAddress,
} from "./state";
import { Status } from "./status";
import type { Catalogue, Option, Run, Sizes } from "./types";
import { including, valueOf, without } from "./words";

/** An edit runs once the typing has paused for so long. */
const TYPING_MS = 350;
const START: Bookmark = { frame: 0, tile: undefined };

const session = new Session();
const status = new Status();
let catalogue: Catalogue = { examples: [], lessons: [] };
let state = fresh("example", "");
/** The last run of this example, lesson or model, to set the next beside. */
let previous: Run | undefined;
/** It tells a run that is still wanted from one that has been overtaken. */
let turn = 0;
let typingTimer: number | undefined;
let lessonShown: string | undefined;

function complain(error: unknown, makesStale = false): void {
  if (error instanceof Refused) status.say(error.message, makesStale);
  else if (!(error instanceof Stopped)) throw error;
}

/** Gives nothing if the work is stopped or refused. */
function attempt<Result>(work: Promise<Result>): Promise<Result | undefined> {
  return status.during(work).catch((error: unknown) => void complain(error));
}

const editor = new Editor(byId("editor", HTMLElement), (text) => {
  state = { ...state, edited: text === originalOf(state, catalogue) ? null : text };
  remember();
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => void run(player.bookmark, false), TYPING_MS);
});
const settings = new Settings(
  (options) => change({ options }),
  (error) => complain(error, true),
);
const layouts = new Layouts((input) => attempt(session.about("tile_map", input)), change);
const player = new Player(
  {
    scene: (frame, chosen) => status.during(session.about("scene", frame, chosen)),
    tile: (frame, tile) => session.about("tile", frame, tile),
  },
  () => remember(),
  complain,
);
const results = new Results({
  advise: () => attempt(session.about("advise")),
  report: (command) => attempt(session.about("report", command)),
  explain: (name) => attempt(session.about("explain", name)),
  apply: (added, removed) => change({ options: including(without(state.options, removed), added) }),
});

function remember(bookmark = player.bookmark, isNew = false): void {
  keepAddress(addressOf(state, bookmark), isNew);
  byId("reset", HTMLElement).hidden =
    addressOf(state, START) === addressOf(fresh(state.kind, state.name), START);
}

function showState(): void {
  const { scenario } = jobOf(state, catalogue);
  showInHeader(state);
  settings.show(state.options);
  editor.show(scenario ?? "");
  byId("editor", HTMLElement).hidden = scenario === null;
  byId("private", HTMLElement).hidden = scenario !== null;
  byId("source-name", HTMLElement).textContent = jobOf(state, catalogue).name;
}

function change(changed: Partial<State>, plays = false): void {
  state = { ...state, ...changed };
  // A layout that is named replaces one that was painted.
  state.paintings = state.paintings.filter(
    ({ tensor }) => valueOf(state.options, "layout", tensor) === undefined,
  );
  const bookmark = plays ? START : player.bookmark;
  // Something that replaces the user's own work can be undone with the browser's Back.
  remember(bookmark, plays);
  showState();
  void run(bookmark, plays);
}

/** Gives each of a model's dimensions a first size, which the form then shows. */
function bindDims({ dims }: Sizes): void {
  const unbound = dims.filter(
    ([name, size]) => size === null && valueOf(state.options, "dim", name) === undefined,
  );
  if (state.kind !== "model" || unbound.length === 0) return;
  const sizes = unbound.map(([name]): Option => ["dim", `${name}=${likelySize(name)}`]);
  state = { ...state, options: including(state.options, sizes) };
  settings.show(state.options);
}

/** A language model that has just been opened starts with a context, in place of its dimensions. */
async function sizesOf(isOpening: boolean, own: number): Promise<Sizes> {
  const sizes = await session.sizes(jobOf(state, catalogue));
  const isBare = state.kind === "model" && state.options.length === 0;
  if (!(isOpening && isBare && sizes.has_cache) || own !== turn) return sizes;
  state = { ...state, options: LIKELY_SERVING };
  settings.show(state.options);
  return session.sizes(jobOf(state, catalogue));
}

async function run(bookmark: Bookmark, plays: boolean): Promise<void> {
  const own = ++turn;
  clearTimeout(typingTimer);
  player.halt();
  // Whatever is still running is for a state that has gone.
  if (session.isBusy && !byId("busy", HTMLElement).hidden) session.stop();
  try {
    await status.during(showOwnLesson());
    const sizes = await status.during(sizesOf(plays, own));
    if (own !== turn) return;
    bindDims(sizes);
    settings.showSizes(sizes);
    const job = jobOf(state, catalogue);
    const done = await status.during(session.run(job));
    if (own !== turn) return;
    status.say(undefined);
    editor.mark();
    document.body.classList.remove("empty");
    showCost(done, previous);
    previous = done;
    settings.showDefaults(done.profile);
    player.show(done, bookmark, plays);
    layouts.show(done.profile, state);
    results.show(done, job);
    remember();
  } catch (error) {
    if (own !== turn) return;
    if (error instanceof Refused) editor.mark(error);
    if (error instanceof Stopped) status.say("The run was stopped. Change anything to run again.");
    complain(error, true);
  }
}

async function showOwnLesson(): Promise<void> {
  const name = state.kind === "lesson" ? state.name : undefined;
  if (name === lessonShown) return;
  const page = name === undefined ? undefined : await session.call("lesson", name);
  lessonShown = name;
  showLesson(page, catalogue, {
    show: (shown) => {
      change({ ...shown, paintings: [] }, true);
      byId("stage", HTMLElement).scrollIntoView({ block: "nearest" });
    },
    check: () => attempt(session.call("check", state.name, jobOf(state, catalogue))),
  });
}

function open(next: State, bookmark: Bookmark, isNew: boolean): void {
  if (next.kind !== state.kind || next.name !== state.name) {
    previous = undefined;
    document.body.classList.add("empty");
  }
  state = next;
  if (
    state.kind !== "model" &&
    state.edited === null &&
    originalOf(state, catalogue) === undefined
  ) {
    turn++;
    return status.say(`There is no ${state.kind} \`${state.name}\`. Choose one from the menu.`);
  }
  remember(bookmark, isNew);
  showState();
  void run(bookmark, bookmark.frame === 0);
}

async function openFile(file: File): Promise<void> {
  if (/\.toml$/i.test(file.name)) {
    return open(
      { ...fresh("example", file.name.slice(0, -".toml".length)), edited: await file.text() },
      START,
      true,
    );
  }
  session.useModel(file);
  // A link to this model has brought its settings.
  const isAwaited = state.kind === "model" && state.name === file.name;
  open(isAwaited ? state : fresh("model", file.name), START, !isAwaited);
}

function followAddress(): void {
  const first = { state: fresh("lesson", catalogue.lessons[0]?.name ?? ""), bookmark: START };
  const found = readAddress(location.hash) ?? readAddress(lastAddress()) ?? first;
  open(found.state, found.bookmark, false);
}

async function start(): Promise<void> {
  byId("stop", HTMLButtonElement).addEventListener("click", () => session.stop());
  byId("reset", HTMLButtonElement).addEventListener("click", () =>
    change(fresh(state.kind, state.name), true),
  );
  catalogue = await session.call("catalogue").finally(() => byId("loading", HTMLElement).remove());
  buildHeader(catalogue, {
    open: (kind, name) => open(fresh(kind, name), START, true),
    openFile: (file) => void openFile(file),
    link: () => new URL(addressOf(state, player.bookmark), location.href).href,
    redraw: () => {
      player.draw();
      layouts.draw();
    },
  });
  addEventListener("hashchange", followAddress);
  followAddress();
}

start().catch(complain);
