// What the simulator is asked, and what it answers. Cycles are estimates.

/** An option and its value, as the command takes them. A flag's value is `on`. */
export type Option = [name: string, value: string];

/** A layout as a coarse picture: the tile of each cell, row by row. */
export interface Painting {
  tensor: string;
  shape: number[];
  cells: number[][];
}

export interface Job {
  name: string;
  /** With none, the job is for the model that is open. */
  scenario: string | null;
  options: Option[];
  paintings: Painting[];
}

export interface Input {
  name: string;
  dtype: string;
  shape: number[];
  layout: string;
  tiles_used: number;
}

/** The dimensions that need a size, each with any that the file gives it. */
export interface Sizes {
  dims: [name: string, size: number | null][];
  /** Whether it is a language model that can be given a context. */
  has_cache: boolean;
}

/** The bytes of each kind on one tile. */
export type MemoryByKind = Record<
  | "weights"
  | "optimizer"
  | "state"
  | "activations"
  | "scratch"
  | "exchange_code"
  | "code"
  | "reserve",
  number
>;

/** The parts of `ipusim run --json` that the page shows. */
export interface Profile {
  target: { name: string; ipus: number; total_tiles: number; tile_bytes: number; clock_hz: number };
  settings: {
    precision: string;
    replicas: number | null;
    train: string | null;
    context: number | null;
    batch: number | null;
    io_tiles: number | null;
  };
  totals: {
    cycles: number;
    compute_cycles: number;
    exchange_cycles: number;
    /** This is a part of `exchange_cycles`. */
    stream_cycles: number;
    sync_cycles: number;
    bytes_received: number;
    bytes_streamed: number;
  };
  schedule: { elapsed_cycles: number; samples_per_second: number };
  memory: { max_tile_bytes: number; fits: boolean; by_kind: MemoryByKind };
  inputs: Input[];
}

/** The parts of `ipusim generate --json` that the page shows. */
export interface Generation {
  fits: boolean;
  max_tile_bytes: number;
  first_token_seconds: number;
}

/** The cycles of one run of a step, in the order in which they pass. */
export interface Phases {
  pack: number;
  sync: number;
  schedule: number;
  latency: number;
  stream: number;
  place: number;
  kernel: number;
}

export interface Frame {
  op: string | null;
  cause: string;
  occasion: string;
  runs: number;
  start: number;
  phases: Phases;
  messages: number;
}

export interface Outline {
  ipus: number;
  tiles_per_ipu: number;
  workers: number;
  tile_bytes: number;
  has_values: boolean;
  frames: Frame[];
}

export interface Run {
  profile: Profile;
  /** There is one if the job has a prompt. The profile and the outline are then a decoding step's. */
  generation: Generation | null;
  summary: string;
  outline: Outline;
}

export interface TileActivity {
  pack_cycles: number;
  place_cycles: number;
  kernel_cycles: number;
  busy_workers: number;
  bytes_sent: number;
  bytes_received: number;
  bytes_streamed: number;
  bytes_held: number;
}

export interface Message {
  from: number;
  to: number[];
  bytes: number;
  start: number;
  end: number;
  values: string[];
}

export interface Ports {
  tile: number;
  reason: string | null;
  sends: [start: number, end: number][];
  receives: [start: number, end: number][];
}

export interface Holding {
  tile: number;
  name: string;
  before: string[] | null;
  after: string[];
  is_written: boolean;
}

export interface Scene {
  tiles: TileActivity[];
  messages: Message[];
  ports: Ports[];
  holdings: Holding[];
}

export interface TileScene {
  memory: { name: string; bytes: number }[];
  by_kind: MemoryByKind;
  kernel: { what: string; cycles: number }[];
}

export interface TileMap {
  rows: number[][];
  total_rows: number;
  total_columns: number;
}

export interface Advice {
  text: string;
  options: string[];
  replaces: string[];
}

export interface Catalogue {
  examples: { name: string; about: string; scenario: string }[];
  lessons: { name: string; title: string; scenario: string }[];
}

export type Block =
  | { kind: "text"; text: string }
  | { kind: "picture"; svg: string; text: string }
  | { kind: "command"; command: string; options: Option[]; output: string };

export interface Exercise {
  task: string;
  target: string;
  hint: string;
  answer: string;
  solution: Option[];
  solved_scenario?: string;
}

export interface LessonPage {
  name: string;
  title: string;
  scenario: string;
  parts: Block[][];
  exercise: Exercise;
}

/** Each of the simulator's methods. */
export interface Methods {
  catalogue(): Catalogue;
  lesson(name: string): LessonPage;
  check(lesson: string, job: Job): { passed: boolean; text: string };
  open(name: string, model: Blob): null;
  sizes(job: Job): Sizes;
  run(job: Job): Run;
  scene(frame: number, chosen: number | undefined): Scene;
  tile(frame: number, tile: number): TileScene;
  tile_map(input: string): TileMap;
  explain(name: string): string;
  advise(): Advice[];
  report(command: string): string;
}

export interface Request {
  id: number;
  method: keyof Methods;
  values: unknown[];
}

export interface Refusal {
  message: string;
  line: number | null;
  /** The simulator cannot be used again. */
  isFatal?: boolean;
}

export type Reply = { id: number; json: string } | { id: number; refusal: Refusal };
