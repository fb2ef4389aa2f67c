import { existsSync, mkdirSync, rmSync } from "node:fs";
import { release, version } from "node:os";
import { text } from "node:stream/consumers";
import { CordonError, errorMessage } from "../core/errors.ts";
import type { HostContext } from "../core/host-context.ts";
import type { VmPolicy } from "../core/policy.ts";
import type { Progress } from "../core/progress.ts";
import { counted } from "../core/text.ts";
import { type Undo, undoAll } from "../core/undo.ts";
import { noTools } from "../policy/tools.ts";
import { BUILT_GUEST, GET_A_COMPILER } from "../sandbox/container/compile.ts";
import { PIPES } from "../sandbox/sandbox.ts";
import { distributionSource, NAME_A_KERNEL } from "../sandbox/vm/kernel/distribution.ts";
import { GuestKernel } from "../sandbox/vm/kernel/index.ts";
import { buildTime, type KernelVersion } from "../sandbox/vm/kernel/version.ts";
import { planVm } from "../sandbox/vm/plan.ts";
import { findProgram, outputOf, requireProgram } from "../sandbox/vm/programs.ts";
import type { Check } from "./doctor.ts";
import type { RunStore } from "./store.ts";
import { startVm } from "./vm.ts";

const DAY_MS = 86_400_000;
/** Distributions fix their kernels about monthly. */
const STALE_DAYS = 90;
const USUAL: VmPolicy = { monitor: "qemu", emulation: "accept" };

export const NOT_RUN: Check = {
  id: "not-run",
  status: "absent",
  detail: "KVM and Firecracker: not run. Cordon's VMs have been tested only under QEMU's software emulation",
};

function daysOld(builtAt: number, now: number): number {
  return Math.max(0, Math.floor((now - builtAt) / DAY_MS));
}

export function describeKernel({ release, builtAt }: KernelVersion, now: number = Date.now()): string {
  if (builtAt === undefined) return `Linux ${release}, of unknown age`;
  return `Linux ${release}, built ${counted(daysOld(builtAt, now), "day")} ago`;
}

export function hostKernel(): string {
  return describeKernel({ release: release(), builtAt: buildTime(version()) });
}

/** Downloads and boots nothing unless `trial` is given. Containers start without any of this, so nothing here is `failed`. */
export async function examineVm(
  host: HostContext,
  trial?: { store: RunStore; project: string; progress?: Progress },
): Promise<Check[]> {
  const vm = await limitedOnFailure("vm", async () => {
    const { processor } = await planVm(host, "", USUAL, {});
    requireProgram("mke2fs", "e2fsprogs", host);
    if (!existsSync(BUILT_GUEST)) await requireStaticLibrary(host);
    const tried = trial ? `a guest ran Linux ${await tryVm(host, trial)}` : "not tried (cordon doctor --fix boots one)";
    if (!processor.withoutKvm) return { status: "ok", detail: `QEMU with KVM; ${tried}` };
    const { cause, remedy } = processor.withoutKvm;
    return {
      status: "limited",
      detail: `QEMU, emulated because ${cause}: slower, and a weaker boundary; ${tried}`,
      remedy,
    };
  });
  return [vm, await limitedOnFailure("guest-kernel", async () => examineGuestKernel(host))];
}

async function limitedOnFailure(id: string, examine: () => Promise<Omit<Check, "id">>): Promise<Check> {
  try {
    return { id, ...(await examine()) };
  } catch (error) {
    const remedy = error instanceof CordonError ? error.remedy : undefined;
    return { id, status: "limited", detail: `isolation: vm cannot start. ${errorMessage(error)}`, remedy };
  }
}

async function requireStaticLibrary(host: HostContext): Promise<void> {
  const [name = "cc"] = (host.env.CC?.trim() || "cc").split(/\s+/);
  const compiler = name.includes("/") ? name : findProgram(name, host);
  const path = compiler && `${await outputOf([compiler, "-print-file-name=libc.a"]).catch(() => "")}`;
  if (path?.startsWith("/")) return;
  throw new CordonError("Building the guest's init takes a C compiler with a static C library.", {
    remedy: GET_A_COMPILER,
  });
}

function examineGuestKernel(host: HostContext): Omit<Check, "id"> {
  const { folder } = new GuestKernel(host, {});
  const kernel = folder.facts();
  if (!kernel) {
    const source = distributionSource(host);
    if (source) return { status: "ok", detail: `none yet; the first VM takes it from ${source}` };
    throw new CordonError("This machine has no apt, and no kernel in /boot.", { remedy: NAME_A_KERNEL });
  }
  if (daysOld(kernel.builtAt ?? Date.now(), Date.now()) <= STALE_DAYS)
    return { status: "ok", detail: describeKernel(kernel) };
  const remedy = `Update the package lists, and remove ${folder.path}: the next VM then fetches the newest.`;
  return { status: "limited", detail: describeKernel(kernel), remedy };
}

/** Prepares all that a first run would. Resolves to the release that a process in the guest sees. */
async function tryVm(
  host: HostContext,
  { store, project, progress }: NonNullable<Parameters<typeof examineVm>[1]>,
): Promise<string> {
  const id = `doctor-vm-${process.pid}`;
  const layout = { host, project, stages: [], mounts: [], tools: noTools() };
  const undo: Undo = [() => rmSync(store.folderOf(id), { recursive: true, force: true })];
  mkdirSync(store.folderOf(id), { recursive: true });
  try {
    const { sandbox } = await startVm({ store, id, layout, vm: USUAL, limits: {}, progress }, undo);
    await sandbox.ready;
    const uname = sandbox
      .createContainer({})
      .spawn({ argv: ["uname", "-r"], cwd: "/", env: sandbox.env, wiring: PIPES });
    await uname.started;
    return (await text(uname.stdout)).trim();
  } finally {
    await undoAll(undo);
  }
}
