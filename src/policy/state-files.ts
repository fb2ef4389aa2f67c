import { mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { writeWhole } from "../core/files.ts";

/**
 * Picks a file name (FNV-1a), because loading node:crypto would delay every start. It proves
 * nothing: each stored file holds its whole key, which its reader compares.
 */
export function slotOf(key: Buffer): number {
  let hash = 0x811c9dc5;
  for (const byte of key) hash = Math.imul(hash ^ byte, 0x01000193);
  return hash >>> 0;
}

/** Undefined if the file is missing or damaged. */
export function readState<T>(path: string): Partial<T> | undefined {
  try {
    return (JSON.parse(readFileSync(path, "utf8")) as Partial<T> | null) ?? undefined;
  } catch {
    return undefined;
  }
}

export function writeState(path: string, value: object): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeWhole(path, JSON.stringify(value));
}
