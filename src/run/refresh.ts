import { existsSync } from "node:fs";
import { errorMessage } from "../core/errors.ts";
import type { HostContext } from "../core/host-context.ts";
import { withLock } from "../core/lock.ts";
import { type Undo, undoAll } from "../core/undo.ts";
import { noTools } from "../policy/tools.ts";
import { startContainerSandbox } from "../sandbox/container/index.ts";
import { startLauncher } from "../sandbox/container/launcher.ts";
import type { LayoutOptions } from "../sandbox/container/layout.ts";
import { KernelLimits } from "../sandbox/container/limits.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { savedStages } from "../workspace/begin.ts";
import { type PutOff, putOffInProject, readChangeSet } from "../workspace/changes/change-set.ts";
import { exportChanges } from "../workspace/export.ts";
import { isAtOrBelow } from "../workspace/paths.ts";
import { emptyFolder } from "./bases.ts";
import { askRun } from "./control/client.ts";
import { claimResources, releaseResources } from "./leftovers.ts";
import { imageOfRun } from "./run-image.ts";
import { exportLockOf, lossFileOf, podFileOf, retireScratch, scratchOf, vmFileOf } from "./scratch.ts";
import type { SelectedRun } from "./select.ts";
import { RunStore } from "./store.ts";

/** Brings a run's stored change set up to date: a live run exports it, and one that has not is mounted again for that. */
export async function refreshChanges(host: HostContext, selected: SelectedRun): Promise<void> {
  if (await askRun(host, selected, { ask: "export" })) return;
  if (existsSync(podFileOf(selected.folder)) || existsSync(lossFileOf(selected.folder)))
    return (await import("./pod/files.ts")).checkStoredChanges(host, selected.run.id);
  const scratch = scratchOf(selected.folder);
  if (!existsSync(scratch)) return;
  await withLock(exportLockOf(selected.folder), () => exportIfBehind(host, selected));
}

/** The same, but it can do without the put-off folders that none of `paths` touches. Returns notes, if it has to. */
export async function refreshPatch(host: HostContext, selected: SelectedRun, paths: string[] = []): Promise<string[]> {
  try {
    await refreshChanges(host, selected);
    return [];
  } catch (error) {
    const set = readChangeSet(selected.folder);
    const isNamed = ({ path }: PutOff): boolean =>
      paths.some((named) => isAtOrBelow(named, path) || isAtOrBelow(path, named));
    if (!set?.putOff || putOffInProject(set).some(isNamed)) throw error;
    return [
      `The run's large git-ignored and HOME folders are not stored yet, or counted in full: ${errorMessage(error)}`,
    ];
  }
}

export function awaitsBulk(runFolder: string): boolean {
  return readChangeSet(runFolder)?.putOff !== undefined;
}

/** Call it under the export lock. */
export async function exportIfBehind(host: HostContext, { run, folder }: SelectedRun): Promise<void> {
  if (!existsSync(scratchOf(folder))) return;
  const store = new RunStore(host.stateDir);
  const { stages, readOnlyPaths: mounts } = savedStages(folder);
  // Should the image be gone, the host's git serves, confined as ever, so that no commit is lost.
  const image = imageOfRun(host, folder);
  const project = run.own ? emptyFolder(host.stateDir) : run.project;
  const layout = { host, project, stages, mounts, image, tools: noTools() };
  const undo: Undo = [];
  try {
    // Only a guest ever reads a guest's disk.
    const sandbox = await (existsSync(vmFileOf(folder)) ? reopenVm : reopenContainer)(store, run.id, layout, undo);
    await sandbox.ready;
    await exportChanges(folder, sandbox.files);
    retireScratch(folder);
    await sandbox.discardFiles();
  } finally {
    await undoAll(undo);
  }
}

async function reopenContainer(store: RunStore, id: string, layout: LayoutOptions, undo: Undo): Promise<Sandbox> {
  const limits = new KernelLimits(`cordon-${id}`, {});
  const launcher = await startLauncher(layout.host);
  undo.push(() => releaseResources(store, id, limits.folders), launcher.stop);
  claimResources(store, id, limits.folders);
  return startContainerSandbox(launcher, { ...layout, scratch: scratchOf(store.folderOf(id)), limits });
}

async function reopenVm(store: RunStore, id: string, layout: LayoutOptions, undo: Undo): Promise<Sandbox> {
  const { savedVmSettings, startVm } = await import("./vm.ts");
  return (await startVm({ store, id, layout, ...savedVmSettings(store.folderOf(id)) }, undo)).sandbox;
}
