import { release } from "node:os";
import { join } from "node:path";
import type { HostContext } from "../../core/host-context.ts";
import type { Progress } from "../../core/progress.ts";
import { sha256 } from "../../core/sha256.ts";
import { formatSize } from "../../core/units.ts";
import { hashOfSources } from "../container/compile.ts";
import { byStamp, CachedFolder, vmCache } from "./cache.ts";
import type { KernelFacts } from "./kernel/index.ts";
import type { VmPlan } from "./plan.ts";

const TASK = "VM";
const KEPT_GUESTS = 4;
/** Raise it with any change to the machine, or to how its kernel is started. */
const MACHINE_FORMAT = 2;

export interface SavedGuest {
  folder: CachedFolder<KernelFacts>;
  kernel: KernelFacts;
}

/** The saved guest for such a machine. One that is missing or damaged is booted and saved first. */
export async function savedGuest(host: HostContext, plan: VmPlan, progress?: Progress): Promise<SavedGuest> {
  const { monitor, machine, kernel, processor } = plan;
  const { id } = kernel.folder.facts() ?? (await kernel.ensure(progress));
  const hostKernel = machine.accelerator === "kvm" ? release() : "";
  const key = [MACHINE_FORMAT, await hashOfSources(), id, monitor.fingerprint, machine, processor.model, hostKernel];
  const name = sha256(JSON.stringify(key)).slice(0, 16);
  const folder = new CachedFolder<KernelFacts>(join(vmCache(host), "guests", name), byStamp);
  const facts = await folder.ensure(async (draft) => {
    const checked = await kernel.ensure(progress);
    progress?.(TASK, `booting a guest with ${formatSize(machine.memory)} of memory, once`);
    await (await import("./boot.ts")).bootAndSave(host, plan, draft);
    progress?.(TASK, "saved for later runs", true);
    return checked;
  });
  folder.outlast(KEPT_GUESTS);
  return { folder, kernel: facts };
}
