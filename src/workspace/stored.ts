import { join } from "node:path";
import { CordonError } from "../core/errors.ts";
import { readTextIfPresent } from "../core/files.ts";
import { statIfPresent } from "./paths.ts";

/** The version of every file that this layer stores. */
export const FORMAT = 1;

export interface Stored {
  version: typeof FORMAT;
}

export function changesPath(runFolder: string, name: string = ""): string {
  return join(runFolder, "changes", name);
}

export function readStored<T extends Stored>(path: string): T | undefined {
  // Most runs lack most of these files, and a read that throws is slow.
  const text = statIfPresent(path) && readTextIfPresent(path);
  if (text === undefined) return undefined;
  let stored: T | null;
  try {
    stored = JSON.parse(text) as T | null;
  } catch (cause) {
    throw new CordonError(`${path} is damaged.`, { remedy: "Restore it from a backup, or remove the run.", cause });
  }
  if (stored?.version === FORMAT) return stored;
  throw new CordonError(`${path} has format ${stored?.version}, and this Cordon reads format ${FORMAT}.`, {
    remedy: "Upgrade Cordon to open it.",
  });
}
