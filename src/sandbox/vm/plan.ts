import { freeSpace } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import { DEFAULT_SHARE_OF_FREE_SPACE, type Limits } from "../../core/limits.ts";
import type { VmPolicy } from "../../core/policy.ts";
import { DEFAULT_PROCESSES, type KernelLimits, LARGEST_PID_LIMIT } from "../container/limits.ts";
import type { GuestLimits } from "./guest.ts";
import { GuestKernel } from "./kernel/index.ts";
import { examineProcessor, jailLimits, type Processor, planMachine, workloadMemory } from "./machine.ts";
import type { Machine, Monitor } from "./monitor.ts";
import { findMonitor } from "./monitors.ts";

export interface VmPlan {
  monitor: Monitor;
  machine: Machine;
  processor: Processor;
  kernel: GuestKernel;
  workload: GuestLimits;
  jail: KernelLimits;
}

/** Settles what kind of VM a run gets, or refuses. It creates nothing. `name` is for its cgroups. */
export async function planVm(host: HostContext, name: string, policy: VmPolicy, asked: Limits): Promise<VmPlan> {
  const processor = examineProcessor();
  const machine = planMachine(asked, policy.emulation, processor);
  return {
    monitor: await findMonitor(policy.monitor, host, machine),
    machine,
    processor,
    kernel: new GuestKernel(host, policy),
    workload: {
      disk: asked.disk ?? Math.floor(freeSpace(host.stateDir) * DEFAULT_SHARE_OF_FREE_SPACE),
      memory: workloadMemory(asked),
      processes: Math.min(asked.processes ?? DEFAULT_PROCESSES, LARGEST_PID_LIMIT),
      cpus: asked.cpus,
    },
    jail: jailLimits(name, machine),
  };
}
