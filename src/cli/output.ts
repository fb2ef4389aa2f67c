import { writeSync } from "node:fs";
import { errorCode } from "../core/errors.ts";
import { printable } from "../core/text.ts";

/** Prints lines of a command's result. Each is escaped, since most hold text from a sandbox. */
export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(""));
}

let lateWrite: Promise<unknown> | undefined;

/** Prints Cordon's own words, apart from any result. */
export function say(...lines: string[]): void {
  let rest = Buffer.from(lines.map((line) => `cordon: ${printable(line)}\n`).join(""));
  try {
    // Setting up `process.stderr` takes a millisecond of every run.
    while (rest.length > 0) rest = rest.subarray(writeSync(2, rest));
  } catch (error) {
    // A closed stderr must not end a run before its changes are stored.
    if (errorCode(error) !== "EAGAIN") return;
    lateWrite = new Promise((resolve) => process.stderr.once("error", resolve).write(rest, resolve));
  }
}

/** Resolves once all that `say` was given has left this process. */
export async function allSaid(): Promise<void> {
  await lateWrite;
}

/** JSON that is also safe on a terminal: `JSON.stringify` leaves C1 and direction characters as they are. */
export function safeJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, undefined, indent).replace(
    /[\u007f-\u009f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function printJson(value: unknown): void {
  process.stdout.write(`${safeJson(value, 2)}\n`);
}
