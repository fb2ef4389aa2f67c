import { writeSync } from "node:fs";
import { EXIT_CORDON_FAILED, errorCode, errorMessage } from "../core/errors.ts";
import { printable } from "../core/text.ts";

let stdoutState: "unused" | "open" | "closed" = "unused";

/** Standard output, for a reader that can leave early as `head` does. Any other failed write fails the command. */
export function stdout(): NodeJS.WriteStream {
  if (stdoutState !== "unused") return process.stdout;
  stdoutState = "open";
  return process.stdout.on("error", (error) => {
    if (stdoutState === "open" && errorCode(error) !== "EPIPE") {
      say(`Cannot write the output: ${errorMessage(error)}`);
      // The command has yet to set its own status.
      process.once("exit", () => {
        process.exitCode = EXIT_CORDON_FAILED;
      });
    }
    stdoutState = "closed";
  });
}

export function isStdoutClosed(): boolean {
  return stdoutState === "closed";
}

/** For a long listing: waits while the reader is behind. The line is escaped already. */
export function printInTurn(line: string): Promise<void> {
  return new Promise((resolve) => {
    if (stdout().write(`${line}\n`, () => resolve())) resolve();
  });
}

/** Prints lines of a command's result. Each is escaped, since most hold text from a sandbox. */
export function print(...lines: string[]): void {
  stdout().write(lines.map((line) => `${printable(line)}\n`).join(""));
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
  stdout().write(`${safeJson(value, 2)}\n`);
}
