import { existsSync } from "node:fs";
import { CordonError, errorCode } from "../core/errors.ts";
import type { HostContext } from "../core/host-context.ts";
import { withLock } from "../core/lock.ts";
import { pollFor } from "../core/wait.ts";
import { removeScratch } from "../sandbox/container/scratch.ts";
import { withRunLock } from "../workspace/lock.ts";
import {
  type ChangeState,
  changeState,
  dropStagedFiles,
  forgetChanges,
  listedChangeState,
} from "../workspace/state.ts";
import { releaseBase } from "./bases.ts";
import { askRun, isRunning } from "./control/client.ts";
import { awaitsBulk, refreshChanges, refreshPatch } from "./refresh.ts";
import { exportLockOf, scratchOf, spentScratchOf } from "./scratch.ts";
import type { SelectedRun } from "./select.ts";
import { RunStore, runState } from "./store.ts";

export interface RemoveOptions {
  /** Also a live run, and work that was never applied. */
  force?: boolean;
  /** Also the record and the patch. */
  records?: boolean;
}

/** `unread` until a live or crashed run has exported them. */
export function changesOf(runFolder: string): ChangeState | "unread" {
  return existsSync(scratchOf(runFolder)) ? "unread" : listedChangeState(runFolder);
}

/** Resolves once the run has ended and stored its changes. False if it was not running. */
export async function stopRun(host: HostContext, selected: SelectedRun): Promise<boolean> {
  const wasRunning = await askRun(host, selected, { ask: "stop" });
  await pollFor(() => !isRunning(host, selected.run.id));
  return wasRunning !== undefined;
}

/** Does for a run whose supervisor was killed what a stop would have done with its files. */
export async function discardIfEphemeral({ run, folder }: SelectedRun): Promise<void> {
  if (!run.own?.isEphemeral) return;
  removeScratch(scratchOf(folder));
  await forgetChanges(folder);
}

export async function removeRun(host: HostContext, selected: SelectedRun, options: RemoveOptions): Promise<void> {
  const { run, folder } = selected;
  const label = run.name ?? run.id;
  if (options.force) {
    await stopRun(host, selected);
    // The patch is worth keeping, but the project may be gone, and then there can be none.
    if (!options.records && !run.own?.isEphemeral) await refreshChanges(host, selected).catch(() => {});
  } else if (runState(run) === "running") {
    throw new CordonError(`Run ${label} is still running.`, { remedy: `End it with: cordon stop ${label}` });
  } else {
    await refreshPatch(host, selected);
    if (changeState(folder) === "staged") throw neverApplied(label);
  }
  await discardIfEphemeral(selected);
  if (!(await drop(host, selected, options))) throw neverApplied(label);
  const store = new RunStore(host.stateDir);
  const current = store.read(run.id);
  if (current) store.save({ ...current, removed: true });
}

function neverApplied(label: string): CordonError {
  return new CordonError(`Run ${label} has changes that were never applied.`, {
    remedy: `See them with: cordon diff ${label}\nThrow them away with: cordon rm --force ${label}`,
  });
}

/** Removes the staged files of runs that hold no unapplied work. Returns their ids. */
export async function pruneRuns(host: HostContext, records: boolean): Promise<string[]> {
  const store = new RunStore(host.stateDir);
  const pruned: string[] = [];
  for (const run of store.list()) {
    const folder = store.folderOf(run.id);
    if (runState(run) === "running") continue;
    if (existsSync(scratchOf(folder))) {
      if (!awaitsBulk(folder)) continue;
      await refreshPatch(host, { run, folder });
    }
    const state = changeState(folder);
    if (state === "staged" || (state === "none" && !records)) continue;
    if (await drop(host, { run, folder }, { records })) pruned.push(run.id);
  }
  return pruned;
}

/** False if the run has unapplied work by now: an undo can come between the caller's look and the lock. */
async function drop(host: HostContext, { run, folder }: SelectedRun, options: RemoveOptions): Promise<boolean> {
  if (existsSync(scratchOf(folder))) await withLock(exportLockOf(folder), async () => removeScratch(scratchOf(folder)));
  // A large run's own remover may still be at it.
  if (options.records) removeScratch(spentScratchOf(folder));
  try {
    return await withRunLock(folder, async () => {
      if (!options.force && changeState(folder) === "staged") return false;
      if (options.records) new RunStore(host.stateDir).remove(run.id);
      else await dropStagedFiles(folder);
      releaseBase(host.stateDir, run.own, run.id);
      return true;
    });
  } catch (cause) {
    if (!["ENOSPC", "EDQUOT"].includes(errorCode(cause) ?? "")) throw cause;
    throw new CordonError(`The disk is full, so there is no room to keep the patch of run ${run.id}.`, {
      remedy: "Free some space, or add --records, which keeps neither patch nor record.",
      cause,
    });
  }
}
