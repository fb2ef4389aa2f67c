import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { readTextIfPresent } from "../core/files.ts";
import { type Head, RECORD_FORMAT } from "./line.ts";

// A record that is cut just after a signed line is still a valid record. This file says how far it once reached.
export const HEAD_FILE = "head.json";
const HEAD_FILE_BYTES = 128;

/** The file has a fixed size and is overwritten in place, so that a full disk cannot stop an update. */
export function writeHead(runFolder: string, head: Head, flag: "wx" | "r+"): void {
  const text = JSON.stringify({ version: RECORD_FORMAT, ...head }).padEnd(HEAD_FILE_BYTES - 1);
  writeFileSync(join(runFolder, HEAD_FILE), `${text}\n`, { flag, mode: 0o600 });
}

/** Undefined if the file is missing or damaged. */
export function readHead(runFolder: string): Head | undefined {
  const text = readTextIfPresent(join(runFolder, HEAD_FILE));
  try {
    const { seq, hash } = JSON.parse(text ?? "") as Head;
    return Number.isSafeInteger(seq) && typeof hash === "string" ? { seq, hash } : undefined;
  } catch {
    return undefined;
  }
}
