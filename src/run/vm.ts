import { mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { CordonError } from "../core/errors.ts";
import { writeWhole } from "../core/files.ts";
import type { HostContext } from "../core/host-context.ts";
import type { Limits } from "../core/limits.ts";
import type { Policy, VmPolicy } from "../core/policy.ts";
import type { Progress } from "../core/progress.ts";
import type { Undo } from "../core/undo.ts";
import type { LayoutOptions } from "../sandbox/container/layout.ts";
import { planVm, savedGuest, startVmSandbox } from "../sandbox/vm/index.ts";
import { claimResources, releaseResources } from "./leftovers.ts";
import { scratchOf, vmFileOf } from "./scratch.ts";
import type { RunParts } from "./start.ts";
import type { RunStore } from "./store.ts";

const FORMAT = 1;

/** `stage/vm.json`: what it takes to start a VM on that disk again. */
export interface VmSettings {
  vm: VmPolicy;
  limits: Limits;
}

export interface VmRequest extends VmSettings {
  store: RunStore;
  id: string;
  layout: LayoutOptions;
  progress?: Progress;
}

export function vmSettings({ vm = { monitor: "qemu", emulation: "refuse" }, limits }: Policy): VmSettings {
  return { vm, limits };
}

/** Fetches, boots and saves what is not in the cache yet. */
export async function prepareVm(host: HostContext, policy: Policy, progress?: Progress): Promise<void> {
  const { vm, limits } = vmSettings(policy);
  await savedGuest(host, await planVm(host, "", vm, limits), progress);
}

/** Starts a run's VM. What it takes is also added to `undo`. */
export async function startVm(
  { store, id, layout, vm, limits, progress }: VmRequest,
  undo: Undo,
): Promise<Pick<RunParts, "sandbox" | "release">> {
  const folder = store.folderOf(id);
  const plan = await planVm(layout.host, `cordon-${id}`, vm, limits);
  const release = (): Promise<void> => releaseResources(store, id, plan.jail.folders);
  claimResources(store, id, plan.jail.folders);
  undo.push(release);
  mkdirSync(dirname(vmFileOf(folder)), { recursive: true, mode: 0o700 });
  writeWhole(vmFileOf(folder), JSON.stringify({ version: FORMAT, vm, limits }));
  const sandbox = await startVmSandbox({ ...layout, scratch: scratchOf(folder), plan, progress });
  undo.push(() => sandbox.stop());
  return { sandbox, release };
}

export function savedVmSettings(runFolder: string): VmSettings {
  const { version, vm, limits } = JSON.parse(readFileSync(vmFileOf(runFolder), "utf8")) as VmSettings & {
    version: number;
  };
  // The machine's size decides which saved guest is used. Other limits would only be in the way.
  if (version === FORMAT) return { vm, limits: { memory: limits.memory, cpus: limits.cpus } };
  throw new CordonError("This run's VM was started by a newer Cordon.", { remedy: "Read its changes with that one." });
}
