// A process of its own stores the large folders that a run's end put off. If it is killed, the next command to need them does.
import { spawn } from "node:child_process";
import { join } from "node:path";
import type { HostContext } from "../core/host-context.ts";
import { tryLock, unlock, withLock } from "../core/lock.ts";
import { PACKAGE_ROOT } from "../core/package-root.ts";
import { processIdentity } from "../core/process-identity.ts";
import { pollFor } from "../core/wait.ts";
import { KernelLimits } from "../sandbox/container/limits.ts";
import { claimResources, releaseResources } from "./leftovers.ts";
import { exportLockOf } from "./scratch.ts";
import type { RunParts } from "./start.ts";
import { RunStore } from "./store.ts";

/** Keeps others from mounting the raw writes. Call the result once the run's own sandbox is gone, to start that process. */
export async function reserveExport({ host, store, info, folder }: RunParts): Promise<() => void> {
  await pollFor(() => tryLock(exportLockOf(folder)));
  return (): void => {
    const env = { ...host.env, CORDON_HOME: host.stateDir };
    const options = { stdio: "ignore", env, cwd: "/", detached: true } as const;
    const child = spawn(process.execPath, [join(PACKAGE_ROOT, "bin/cordon"), "__store", info.id], options);
    child.on("error", () => {}).unref();
    const holder = child.pid === undefined ? undefined : processIdentity(child.pid);
    if (holder) claimResources(store, info.id, [], holder);
    unlock(exportLockOf(folder));
  };
}

export async function storeBulk(host: HostContext, id: string): Promise<void> {
  const { exportIfBehind } = await import("./refresh.ts");
  const store = new RunStore(host.stateDir);
  const run = store.read(id);
  if (!run) return;
  const folder = store.folderOf(id);
  const cgroups = new KernelLimits(`cordon-${id}`, {}).folders;
  await withLock(exportLockOf(folder), () =>
    exportIfBehind(host, { run, folder }).finally(() => releaseResources(store, id, cgroups)),
  );
}
