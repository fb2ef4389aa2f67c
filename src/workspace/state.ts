import { existsSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { draftOf, hasSettled, writeWhole } from "../core/files.ts";
import { INDEX_FILE, putOffInProject, readChangeSet } from "./changes/change-set.ts";
import { LEDGER_FILE, RELATED_FILE, readLedger } from "./changes/ledger.ts";
import { pendingOf } from "./changes/pending.ts";
import { withRunLock } from "./lock.ts";
import { namesIn, statIfPresent } from "./paths.ts";
import { changesPath, FORMAT, readStored, type Stored } from "./stored.ts";

export type ChangeState = "none" | "unchanged" | "staged" | "applied";

/** `changes.state`: a state, with the stamps of the files that it was worked out from. */
interface KnownState extends Stored {
  stamps: string;
  state: ChangeState;
}

const KNOWN_STATE_FILE = "changes.state";
const LARGEST_INDEX_READ_ANEW = 32 << 10;

/** For a listing, which would otherwise read every path that any run wrote. Whatever deletes asks `changeState`. */
export function listedChangeState(runFolder: string): ChangeState {
  const index = statIfPresent(changesPath(runFolder, INDEX_FILE));
  if (!index || index.size <= LARGEST_INDEX_READ_ANEW) return changeState(runFolder);
  const sources = [index, ...[LEDGER_FILE, RELATED_FILE].map((name) => statIfPresent(changesPath(runFolder, name)))];
  const stamps = sources.map((stats) => stats && `${stats.ino} ${stats.size} ${stats.ctimeMs}`).join();
  const path = join(runFolder, KNOWN_STATE_FILE);
  const known = unlessItFails(() => readStored<KnownState>(path));
  if (known?.stamps === stamps) return known.state;
  const isSettled = sources.every((stats) => !stats || hasSettled(stats.ctimeMs));
  const fresh: KnownState = { version: FORMAT, stamps, state: changeState(runFolder) };
  if (isSettled) unlessItFails(() => writeWhole(path, JSON.stringify(fresh)));
  return fresh.state;
}

function unlessItFails<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch {
    return undefined;
  }
}

/** Git-ignored files count as staged work only until something is applied: leaving them out was a choice then. */
export function changeState(runFolder: string): ChangeState {
  const set = readChangeSet(runFolder);
  if (!set) return "none";
  const ledger = readLedger(runFolder);
  const { changes, repositories } = pendingOf(set, ledger);
  if (repositories.length > 0 || changes.some(({ ignored }) => !ignored)) return "staged";
  if (ledger.applies.length > 0 || ledger.related.some(({ isLater }) => isLater)) return "applied";
  if (changes.length > 0 || putOffInProject(set).length > 0) return "staged";
  return ledger.related.length > 0 ? "applied" : "unchanged";
}

/** Deletes what was exported, and keeps no patch. */
export async function forgetChanges(runFolder: string): Promise<void> {
  const exported = (): string[] => namesIn(changesPath(runFolder)).filter((name) => !/^(start\.json|lock)$/.test(name));
  if (exported().length === 0) return;
  await withRunLock(runFolder, async () => {
    for (const name of [INDEX_FILE, ...exported()])
      rmSync(changesPath(runFolder, name), { recursive: true, force: true });
  });
}

/**
 * Keeps only the patch. After this `diff` still prints, but `apply`, `undo` and `--from` refuse the run.
 * Call it under the run's lock, which goes with the files.
 */
export async function dropStagedFiles(runFolder: string): Promise<void> {
  if (!existsSync(changesPath(runFolder))) return;
  (await import("./diff.ts")).keepPatch(runFolder);
  // One rename, so that nobody ever finds a part of them.
  const spent = draftOf(changesPath(runFolder));
  renameSync(changesPath(runFolder), spent);
  rmSync(spent, { recursive: true, force: true });
}
