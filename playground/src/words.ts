// Options, to and from the words of a command.

import { Refused } from "./simulator";
import type { Job, Option } from "./types";

/** Options that take `NAME=VALUE`, and of which each name has one. */
const BY_NAME = ["layout", "algo", "plan", "dim", "state"];
/** Options whose values add up. */
const LISTS = ["place", "grad", "output", "trainable", "freeze", "offload", "checkpoint"];

/** What an option sets, and so what a later one replaces. */
function slot([name, value]: Option): string {
  if (BY_NAME.includes(name)) return `${name} ${value.slice(0, value.lastIndexOf("="))}`;
  return LISTS.includes(name) ? `${name} ${value}` : name;
}

export function without(options: Option[], gone: Option[]): Option[] {
  return options.filter((option) => !gone.some((other) => slot(other) === slot(option)));
}

export function including(options: Option[], added: Option[]): Option[] {
  return [...without(options, added), ...added];
}

/** The value of an option, or of one name in it. */
export function valueOf(options: Option[], name: string, key?: string): string | undefined {
  const prefix = key === undefined ? "" : `${key}=`;
  const found = options.findLast(([own, value]) => own === name && value.startsWith(prefix));
  return found?.[1].slice(prefix.length);
}

function quoted(word: string): string {
  return /^[\w+.,/:@-][\w+.,/:@=-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

export function written(options: Option[]): string {
  const each = ([name, value]: Option) => {
    if (value === "on") return `--${name}`;
    return value === "off" ? `--${name}=off` : `--${name} ${quoted(value)}`;
  };
  return options.map(each).join(" ");
}

/** Splits a line as a shell does. */
export function wordsOf(line: string): string[] {
  const word = /(?:[^\s'"\\]|\\.|'[^']*'|"[^"]*")+/g;
  if (line.replace(word, "").trim())
    throw new Refused({ message: "A quote is not closed.", line: null });
  const bare = (text: string) => text.replace(/\\(.)|'([^']*)'|"([^"]*)"/g, "$1$2$3");
  return (line.match(word) ?? []).map(bare);
}

export function optionsOf(words: string[]): Option[] {
  const options: Option[] = [];
  let waiting: Option | undefined;
  for (const word of words) {
    const [, name, value] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    if (name !== undefined) {
      options.push([name, value ?? "on"]);
      waiting = value === undefined ? options.at(-1) : undefined;
    } else if (waiting) {
      waiting[1] = word;
      waiting = undefined;
    } else {
      throw new Refused({
        message: `\`${word}\` follows no option. Write them as in \`--tiles 4\`.`,
        line: null,
      });
    }
  }
  return options;
}

/** The file that a painted layout is saved as. */
export function layoutFile(tensor: string): string {
  return `${tensor.replace(/[^\w.-]/g, "_")}.layout.json`;
}

/** The command that gives the same figures. */
export function commandFor({ name, scenario, options, paintings }: Job): string {
  const painted = paintings.map(({ tensor }): Option => [
    "layout",
    `${tensor}=file:${layoutFile(tensor)}`,
  ]);
  const generates = valueOf(options, "prompt") !== undefined;
  const words = [
    generates ? "ipusim generate" : "ipusim run",
    quoted(name),
    written(including(options, painted)),
    scenario === null && !generates && "--cost-only",
  ];
  return words.filter(Boolean).join(" ");
}
