import { CordonError } from "../../core/errors.ts";
import type { Limits } from "../../core/limits.ts";
import { formatSize } from "../../core/units.ts";
import type { PodFacts } from "./worker.ts";

const MIB = 1024 * 1024;
/** The worker and the sandbox's init live in the Pod's cgroup too. */
const FOR_THE_WORKER = 128 * MIB;
/** The guest's kernel and tables, rounded up to a machine's size, and the monitor. */
const FOR_A_VM = 1280 * MIB;
const LEAST_IN_A_VM = 128 * MIB;

/** The loosest limits that a Pod may have for a policy's. `startsVm`: the worker itself starts a VM in it. */
export function podLimits({ memory, cpus }: Limits, startsVm: boolean): Pick<PodFacts["limits"], "memory" | "cpus"> {
  return {
    memory: memory && memory + FOR_THE_WORKER + (startsVm ? FOR_A_VM + Math.ceil(memory / 64) : 0),
    cpus: cpus && cpus + Number(startsVm),
  };
}

/** What a workload can have in a VM that fits such a Pod. The worker would go by the whole node's memory. */
export function vmMemoryIn(podMemory: number): number {
  const memory = Math.floor((podMemory - FOR_THE_WORKER - FOR_A_VM) / 65) * 64;
  if (memory >= LEAST_IN_A_VM) return memory;
  throw new CordonError(`A Pod with ${formatSize(podMemory)} of memory is too small for a VM.`, {
    remedy: "Set limits.memory in the policy, and the Pod is sized for it.",
  });
}
