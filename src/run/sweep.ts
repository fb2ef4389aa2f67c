// Clears away what killed processes left in the state folder. It runs only after a kill, so it may look at every run.
import { lstatSync, rmSync } from "node:fs";
import { join } from "node:path";
import { errorCode } from "../core/errors.ts";
import { drafterOf, removeIfPresent } from "../core/files.ts";
import { clearIfStale, withLock } from "../core/lock.ts";
import { processIdentity } from "../core/process-identity.ts";
import { removeScratch } from "../sandbox/container/scratch.ts";
import { awaitOrphanedGits } from "../workspace/git/orphans.ts";
import { namesIn } from "../workspace/paths.ts";
import { changesPath } from "../workspace/stored.ts";
import { releaseBase } from "./bases.ts";
import { CONTROL_SOCKET } from "./control/requests.ts";
import { claimsOfTheDead, releaseResources } from "./leftovers.ts";
import { busyFolder, markAtWork, marksOfTheDead } from "./marks.ts";
import { RUN_ID, type RunStore, runState } from "./store.ts";

/** Besides the runs' own: the folders whose files are written as drafts or under locks. */
const SHARED_FOLDERS = ["", "busy", "live", "applies", "cache", "cache/host-view", "policy-cache"];

/** One at a time, or a slow sweep could release a claim that a faster command has made anew. */
export async function sweep(store: RunStore): Promise<void> {
  markAtWork(store.stateDir);
  const lock = join(busyFolder(store.stateDir), "sweep.lock");
  try {
    await withLock(lock, () => sweepAlone(store));
  } catch (error) {
    // Where no lock can be made, no claim can be either, and a sweep may be what frees the room.
    const isOfLock = (error as { dest?: string }).dest === lock;
    if (!isOfLock || !["ENOENT", "ENOSPC", "EDQUOT"].includes(errorCode(error) ?? "")) throw error;
    await sweepAlone(store);
  }
}

async function sweepAlone(store: RunStore): Promise<void> {
  const marks = marksOfTheDead(store.stateDir);
  const claims = claimsOfTheDead(store);
  if (marks.length + claims.length === 0) return;
  await awaitOrphanedGits();
  for (const { id, cgroups } of claims) {
    await releaseResources(store, id, cgroups);
    if (store.read(id)?.isWarm) removeUnstarted(store, id);
  }
  for (const { starting } of marks) if (starting && RUN_ID.test(starting)) removeUnstarted(store, starting);
  const codeCaches = namesIn(join(store.stateDir, "cache/code")).map((name) => `cache/code/${name}`);
  for (const name of [...SHARED_FOLDERS, ...codeCaches]) sweepFolder(join(store.stateDir, name));
  for (const run of store.list()) {
    const folder = store.folderOf(run.id);
    sweepFolder(folder);
    sweepFolder(changesPath(folder));
    if (runState(run) !== "running") removeIfPresent(join(folder, CONTROL_SOCKET));
  }
  // Last, so that a sweep that is killed is made again.
  for (const { path } of marks) rmSync(path, { recursive: true, force: true });
}

/** Nothing ever ran in it. */
function removeUnstarted(store: RunStore, id: string): void {
  releaseBase(store.stateDir, store.read(id)?.own, id);
  removeScratch(store.folderOf(id));
}

function sweepFolder(folder: string): void {
  for (const name of namesIn(folder)) {
    const [path, drafter] = [join(folder, name), drafterOf(name)];
    if (/(^|\.)lock\+*$/.test(name) && lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) clearIfStale(path);
    else if (drafter && !processIdentity(drafter)) rmSync(path, { recursive: true, force: true });
  }
}
