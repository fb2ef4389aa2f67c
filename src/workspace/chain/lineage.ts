import { basename, dirname, join } from "node:path";
import { CordonError, errorCode } from "../../core/errors.ts";
import { writeWhole } from "../../core/files.ts";
import type { RepositoryChange } from "../changes/change-set.ts";
import { movesBetween } from "../changes/pending.ts";
import { namesIn } from "../paths.ts";
import type { RepositoryAtStart } from "../plan.ts";
import { changesPath, FORMAT, readStored, type Stored } from "../stored.ts";

const LINEAGE_FILE = "lineage.json";

/** `changes/lineage.json`: the runs whose unapplied work a run took over, oldest first. */
interface Lineage extends Stored {
  ancestors: string[];
}

export interface Relative {
  folder: string;
  isAncestor: boolean;
}

export function recordLineage(fromRunFolder: string, runFolder: string): void {
  const lineage: Lineage = { version: FORMAT, ancestors: lineOf(fromRunFolder) };
  writeWhole(changesPath(runFolder, LINEAGE_FILE), JSON.stringify(lineage));
}

/** Calls `visit` for each other run of the chain. One that is damaged or being removed is passed over. */
export function forEachRelative(runFolder: string, visit: (relative: Relative) => void): void {
  const line = lineOf(runFolder);
  for (const id of namesIn(dirname(runFolder))) {
    const folder = join(dirname(runFolder), id);
    try {
      if (id !== basename(runFolder) && lineOf(folder)[0] === line[0]) visit({ folder, isAncestor: line.includes(id) });
    } catch (error) {
      if (!(error instanceof CordonError) && errorCode(error) === undefined) throw error;
    }
  }
}

/** By ref that the chain has moved, each value that it has had, oldest first. */
export function refHistories(
  atStart: RepositoryAtStart | undefined,
  change: RepositoryChange | undefined,
): Record<string, (string | null)[]> {
  const histories = { ...atStart?.inherited };
  if (!change) return histories;
  const moved = movesBetween(change.before, change.after).map(({ name }) => name);
  for (const name of new Set([...Object.keys(histories), ...moved])) {
    const [history = [], value = null] = [histories[name], change.after[name]];
    if (history.at(-1) !== value) histories[name] = [...history, value];
  }
  return histories;
}

function lineOf(runFolder: string): string[] {
  return [...(readStored<Lineage>(changesPath(runFolder, LINEAGE_FILE))?.ancestors ?? []), basename(runFolder)];
}
