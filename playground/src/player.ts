// Stepping and playing through a run.

import { Chip, type View } from "./chip";
import { button, byId, clamp, fill, make } from "./dom";
import { count, counted } from "./format";
import { clearTile, showTile } from "./inspector";
import { drawPorts } from "./ports";
import type { Bookmark } from "./state";
import { ABOUT, COLOUR, type Stage, stagesOf } from "./stages";
import type { Frame, Run, Scene, TileScene } from "./types";

/** Every stage is on screen for this long at normal speed, however many cycles it takes. */
const STAGE_MS = 1100;
const prefersStillness = matchMedia("(prefers-reduced-motion: reduce)");

export interface Source {
  scene(frame: number, chosen: number | undefined): Promise<Scene>;
  tile(frame: number, tile: number): Promise<TileScene>;
}

/** One frame, with all that has been fetched for it. */
interface Shown {
  number: number;
  frame: Frame;
  stages: Stage[];
  scene: Scene;
  tile: TileScene | undefined;
}

export class Player {
  #source: Source;
  #onMove: () => void;
  #onError: (error: unknown) => void;
  #chip = new Chip((tile) => this.#choose(tile));
  #slider = byId("frame", HTMLInputElement);
  #speed = byId("speed", HTMLSelectElement);
  #shading = byId("shading", HTMLSelectElement);
  #playButton = byId("play", HTMLButtonElement);
  #run: Run | undefined;
  #shown: Shown | undefined;
  #wanted: Bookmark = { frame: 0, tile: undefined };
  #isFetching = false;
  #hasCards = false;
  #stage = 0;
  /** How much of the stage has passed, from 0 to 1. */
  #part = 0;
  /** How far it is moving: not at all, to the end of this stage, or to the end of the run. */
  #motion: "still" | "step" | "play" = "still";
  #lastTick: number | undefined;
  /** What the words and the tile's panel were last written for. */
  #written = "";
  /** The stages that have buttons. */
  #listed: Stage[] | undefined;

  constructor(source: Source, onMove: () => void, onError: (error: unknown) => void) {
    this.#source = source;
    this.#onMove = onMove;
    this.#onError = onError;
    this.#playButton.addEventListener("click", () => this.#toggle());
    byId("back", HTMLButtonElement).addEventListener("click", () => this.#back());
    byId("forward", HTMLButtonElement).addEventListener("click", () => this.#forward());
    this.#slider.addEventListener("input", () => this.#jump(this.#slider.valueAsNumber - 1, 0));
    this.#shading.addEventListener("change", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(byId("transport", HTMLElement));
    document.addEventListener("keydown", (event) => {
      const isTyping =
        event.target instanceof Element && event.target.closest("input, select, .cm-editor");
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      const keys: Record<string, () => void> = {
        j: () => this.#back(),
        k: () => this.#toggle(),
        l: () => this.#forward(),
      };
      keys[event.key]?.();
    });
  }

  get bookmark(): Bookmark {
    return this.#wanted;
  }

  /** It stays on what it last drew until it is given another run. */
  halt(): void {
    this.#move("still");
    this.#run = undefined;
  }

  show(run: Run, { frame, tile }: Bookmark, plays: boolean): void {
    const { frames, ipus, tiles_per_ipu } = run.outline;
    this.#run = run;
    this.#shown = undefined;
    this.#wanted = {
      frame: clamp(frame, 0, Math.max(frames.length - 1, 0)),
      tile: tile !== undefined && tile < ipus * tiles_per_ipu ? tile : undefined,
    };
    this.#stage = 0;
    this.#part = 0;
    this.#hasCards = this.#chip.build(run.outline);
    byId("shading-field", HTMLElement).hidden = this.#hasCards;
    byId("motion", HTMLElement).hidden = frames.length === 0;
    this.#slider.max = String(frames.length);
    clearTile();
    if (frames.length === 0)
      return fill(byId("step", HTMLElement), "There are no steps: nothing is moved or computed.");
    this.#move(plays && !prefersStillness.matches ? "play" : "still");
    void this.#fetch();
  }

  /** Fetches the frame that is wanted. Those that were wanted only while it waited are skipped. */
  async #fetch(): Promise<void> {
    const [run, wanted] = [this.#run, this.#wanted];
    const frame = run?.outline.frames[wanted.frame];
    if (this.#isFetching || !frame) return;
    this.#isFetching = true;
    try {
      const scene = await this.#source.scene(wanted.frame, wanted.tile);
      const tile =
        wanted.tile === undefined ? undefined : await this.#source.tile(wanted.frame, wanted.tile);
      if (run === this.#run)
        this.#shown = { number: wanted.frame, frame, stages: stagesOf(frame), scene, tile };
      this.#written = "";
      this.draw();
    } catch (error) {
      if (run === this.#run) {
        this.#move("still");
        this.#onError(error);
      }
    }
    this.#isFetching = false;
    if (run !== this.#run || wanted !== this.#wanted) void this.#fetch();
  }

  #choose(tile: number): void {
    this.#wanted = { ...this.#wanted, tile: tile === this.#wanted.tile ? undefined : tile };
    this.#onMove();
    void this.#fetch();
  }

  #goTo(frame: number, stage: number, part: number): void {
    this.#stage = stage;
    this.#part = part;
    if (frame === this.#wanted.frame) return this.draw();
    this.#wanted = { ...this.#wanted, frame };
    void this.#fetch();
  }

  #jump(frame: number, stage: number, part = 0): void {
    this.#goTo(frame, stage, part);
    this.#move("still");
  }

  #stageCount(frame: number): number {
    const found = this.#run?.outline.frames[frame];
    return found ? stagesOf(found).length : 0;
  }

  /** Starts the next stage, and says whether there is one. */
  #advance(): boolean {
    const { frame } = this.#wanted;
    if (this.#stage + 1 < this.#stageCount(frame)) this.#goTo(frame, this.#stage + 1, 0);
    else if (this.#stageCount(frame + 1) > 0) this.#goTo(frame + 1, 0, 0);
    else return false;
    return true;
  }

  #forward(): void {
    // A second press finishes the stage that the first began.
    if (this.#motion !== "still") this.#part = 1;
    if (this.#part === 1 && !this.#advance()) return this.#jump(this.#wanted.frame, this.#stage, 1);
    if (prefersStillness.matches) this.#jump(this.#wanted.frame, this.#stage, 1);
    else this.#move("step");
  }

  #back(): void {
    const { frame } = this.#wanted;
    if (this.#stage > 0) this.#jump(frame, this.#stage - 1, 1);
    else if (frame > 0) this.#jump(frame - 1, this.#stageCount(frame - 1) - 1, 1);
    else this.#jump(0, 0);
  }

  #toggle(): void {
    if (this.#motion === "play") return this.#move("still");
    if (this.#part === 1 && !this.#advance()) this.#goTo(0, 0, 0);
    this.#move("play");
  }

  #move(motion: "still" | "step" | "play"): void {
    this.#motion = this.#run ? motion : "still";
    this.#playButton.textContent = this.#motion === "play" ? "Pause" : "Play";
    if (this.#motion === "still") return this.#run && this.#onMove();
    if (this.#lastTick !== undefined) return;
    this.#lastTick = performance.now();
    requestAnimationFrame(() => this.#tick());
  }

  #tick(): void {
    const now = performance.now();
    const passed = now - (this.#lastTick ?? now);
    this.#lastTick = this.#motion === "still" ? undefined : now;
    if (this.#motion === "still") return;
    if (this.#shown?.number === this.#wanted.frame) {
      if (this.#part < 1)
        this.#part = Math.min(this.#part + (passed * Number(this.#speed.value)) / STAGE_MS, 1);
      else if (this.#motion === "step" || !this.#advance()) this.#move("still");
      this.draw();
    }
    requestAnimationFrame(() => this.#tick());
  }

  draw(): void {
    const [run, shown] = [this.#run, this.#shown];
    const stage = shown?.stages[this.#stage];
    if (!run || !stage || shown?.number !== this.#wanted.frame) return;
    const { frame, scene } = shown;
    const isOver = this.#part === 1 && stage === shown.stages.at(-1);
    const moment = { frame, stage, cycles: stage.cycles * this.#part, isOver };
    const chosen = this.#wanted.tile;
    const view = {
      outline: run.outline,
      scene,
      moment,
      chosen,
      showsMemory: this.#shading.value === "memory",
    };
    this.#chip.draw(view);
    drawPorts(scene, moment);
    const step = shown.stages.reduce((sum, each) => sum + each.cycles, 0);
    const passed = isOver ? step * frame.runs : stage.start + moment.cycles;
    byId("clock", HTMLElement).textContent = count(frame.start + passed);
    const key = `${shown.number} ${this.#stage} ${isOver}`;
    if (key !== this.#written) this.#write(run, shown, view);
    this.#written = key;
  }

  #write(
    { outline, profile, generation }: Run,
    { number, frame, stages, scene, tile }: Shown,
    view: View,
  ): void {
    const { stage } = view.moment;
    const repeats = frame.runs > 1 ? ` (it runs ${count(frame.runs)} times)` : frame.occasion;
    const op = frame.op === null ? [] : [", in ", make("code", {}, frame.op)];
    const title = make("strong", {}, `Step ${number + 1} of ${count(outline.frames.length)}`);
    fill(byId("step", HTMLElement), title, ...op, `: ${frame.cause}${repeats}`);
    this.#slider.valueAsNumber = number + 1;

    this.#listStages(number, stages);

    const notes = [ABOUT[stage.name]];
    if (stage.name === "exchange" && scene.messages.length < frame.messages) {
      notes.push(
        `${count(scene.messages.length)} of its ${counted(frame.messages, "message")} are drawn.`,
      );
    }
    if (outline.ipus > 1 && !this.#hasCards) notes.push("Each block is an IPU.");
    if (profile.schedule.elapsed_cycles < profile.totals.cycles) {
      const steps = profile.settings.io_tiles ? "Some steps" : "Steps on different IPUs";
      notes.push(`${steps} overlap. They are shown in turn, so this clock runs past the run's.`);
    }
    if (generation) notes.push("This is the program that decodes one token.");
    if ((profile.settings.replicas ?? 1) > 1) notes.push("This is the first replica.");
    fill(byId("about", HTMLElement), notes.join(" "));
    if (view.chosen !== undefined && tile) showTile(view.chosen, tile, view);
    else clearTile();
  }

  /** The buttons last as long as their step, so that a press is not lost while the chip plays. */
  #listStages(number: number, stages: Stage[]): void {
    const list = byId("stages", HTMLElement);
    const hadFocus = list.contains(document.activeElement);
    if (stages !== this.#listed) {
      const buttons = stages.map((stage, index) =>
        button(
          `${stage.name} ${count(stage.cycles)}`,
          () => this.#jump(number, index, 0.6),
          `key ${COLOUR[stage.name]}`,
        ),
      );
      fill(list, ...buttons);
      this.#listed = stages;
    }
    for (const [index, tab] of list.querySelectorAll("button").entries()) {
      tab.ariaPressed = String(index === this.#stage);
      if (hadFocus && index === this.#stage) tab.focus({ preventScroll: true });
    }
  }
}
