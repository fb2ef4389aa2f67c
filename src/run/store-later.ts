// A process of its own stores the large folders that a run's end put off. If it is killed, the next command to need them does.
import { spawn } from "node:child_process";
import { join } from "node:path";
import type { HostContext } from "../core/host-context.ts";
import { tryLock, unlock, withLock } from "../core/lock.ts";
import { PACKAGE_ROOT } from "../core/package-root.ts";
import { processIdentity } from "../core/process-identity.ts";
import { pollFor } from "../core/wait.ts";
import { KernelLimits } from "../sandbox/container/limits.ts";
import { exportChanges } from "../workspace/export.ts";
import { claimResources, releaseResources } from "./leftovers.ts";
import { markAtWork } from "./marks.ts";
import { exportLockOf, retireScratch } from "./scratch.ts";
import type { RunParts } from "./start.ts";
import { RunStore } from "./store.ts";

const TIME_FOR_OUTPUT_MS = 1000;

export interface PendingBulk {
  /** Wraps the step that ends the run's own sandbox, and then starts that process. */
  handOver(endSandbox: () => Promise<void>): Promise<void>;
}

/** Keeps others from mounting the raw writes while the run's own sandbox has them. */
export async function holdBulk(parts: RunParts): Promise<PendingBulk> {
  const { folder, sandbox } = parts;
  const lock = exportLockOf(folder);
  await pollFor(() => tryLock(lock));
  let storedHere: Promise<void> | undefined;
  // The sandbox stays until its output is read, and others must not have to wait for that.
  const timer = setTimeout(() => {
    storedHere = exportChanges(folder, sandbox.files)
      .then(() => void retireScratch(folder))
      .finally(() => unlock(lock))
      .catch(() => {});
  }, TIME_FOR_OUTPUT_MS);
  return {
    async handOver(endSandbox: () => Promise<void>): Promise<void> {
      clearTimeout(timer);
      await storedHere;
      await endSandbox();
      if (storedHere) return;
      startStorer(parts);
      unlock(lock);
    },
  };
}

function startStorer({ host, store, info }: RunParts): void {
  const env = { ...host.env, CORDON_HOME: host.stateDir };
  const options = { stdio: "ignore", env, cwd: "/", detached: true } as const;
  const child = spawn(process.execPath, [join(PACKAGE_ROOT, "bin/cordon"), "__store", info.id], options);
  child.on("error", () => {}).unref();
  const holder = child.pid === undefined ? undefined : processIdentity(child.pid);
  if (holder) claimResources(store, info.id, [], holder);
}

export async function storeBulk(host: HostContext, id: string): Promise<void> {
  const { exportIfBehind } = await import("./refresh.ts");
  markAtWork(host.stateDir);
  const store = new RunStore(host.stateDir);
  const run = store.read(id);
  if (!run) return;
  const folder = store.folderOf(id);
  const cgroups = new KernelLimits(`cordon-${id}`, {}).folders;
  await withLock(exportLockOf(folder), () =>
    exportIfBehind(host, { run, folder }).finally(() => releaseResources(store, id, cgroups)),
  );
}
