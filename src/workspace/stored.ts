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

export function readStored<T extends Stored>(path: string, isWhole?: (stored: T) => boolean): T | undefined {
  // Most runs lack most of these files, and a read that throws is slow.
  const text = statIfPresent(path) && readTextIfPresent(path);
  if (text === undefined) return undefined;
  let stored: T | null;
  try {
    stored = JSON.parse(text) as T | null;
  } catch (cause) {
    throw damaged(path, cause);
  }
  if (typeof stored?.version === "number" && stored.version !== FORMAT) {
    throw new CordonError(`${path} has format ${stored.version}, and this Cordon reads format ${FORMAT}.`, {
      remedy: "Upgrade Cordon to open it.",
    });
  }
  if (stored?.version !== FORMAT || isWhole?.(stored) === false) throw damaged(path);
  return stored;
}

function damaged(path: string, cause?: unknown): CordonError {
  return new CordonError(`${path} is damaged.`, { remedy: "Restore it from a backup, or remove the run.", cause });
}
