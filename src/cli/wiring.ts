import { fstatSync, readFileSync, type Stats } from "node:fs";
import type { TerminalSize, Wiring } from "../sandbox/sandbox.ts";

/** How the command's streams are connected, and whether our own stdin may be read. */
export interface LocalWiring extends Wiring {
  readsInput: boolean;
}

function isTerminal(status: Stats, stream: () => { isTTY?: boolean }): boolean {
  return status.isCharacterDevice() && !isNullDevice(status) && stream().isTTY === true;
}

function isNullDevice(status: Stats): boolean {
  const NULL_DEVICE = 0x103;
  return status.isCharacterDevice() && status.rdev === NULL_DEVICE;
}

/** A job in the background would be stopped for reading from its terminal. */
export function isInBackground(): boolean {
  const stat = readFileSync("/proc/self/stat", "utf8");
  const [, , group, , , foreground] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return foreground !== "-1" && foreground !== group;
}

export function terminalSize(): TerminalSize {
  const { rows, columns } = process.stdout.isTTY ? process.stdout : process.stderr;
  return { rows: rows || 24, columns: columns || 80 };
}

/** Where we have a terminal the command gets one too, but never ours: it could type into that. */
export function localWiring(): LocalWiring {
  const [input, output, errors] = [fstatSync(0), fstatSync(1), fstatSync(2)];
  const hasKeyboard = isTerminal(input, () => process.stdin);
  const readsInput = !isNullDevice(input) && !(hasKeyboard && isInBackground());
  const stdout = isTerminal(output, () => process.stdout) ? "terminal" : "pipe";
  const isShared = output.dev === errors.dev && output.ino === errors.ino;
  // One terminal inside cannot feed two outside.
  const stderr = isShared
    ? "stdout"
    : stdout === "pipe" && isTerminal(errors, () => process.stderr)
      ? "terminal"
      : "pipe";
  // In a pipeline the terminal stays as it is, since a pager may be using it.
  const stdin = hasKeyboard && readsInput && stdout === "terminal" ? "terminal" : "pipe";
  const size = stdout === "terminal" || stderr === "terminal" ? terminalSize() : undefined;
  return { stdin, stdout, stderr, size, readsInput };
}
