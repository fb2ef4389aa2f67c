import { chmodSync, copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deferred } from "../../core/deferred.ts";
import { CordonError, errorMessage } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import {
  BUILT_GUEST,
  BUILT_LAUNCHER,
  compileGuest,
  compileLauncher,
  hashOfSources,
  STATIC,
} from "../container/compile.ts";
import { explainFailure } from "../container/failures.ts";
import { Frame } from "../protocol/frames.ts";
import { InitClient } from "../protocol/init-client.ts";
import { byContent, CachedFolder, vmCache } from "./cache.ts";
import { createBlankDisk } from "./disk.ts";
import { packInitramfs } from "./initramfs.ts";
import type { GuestKernel } from "./kernel/index.ts";
import type { BootedVm, GuestImage, Launch, Monitor } from "./monitor.ts";
import type { VmPlan } from "./plan.ts";
import { lastLines, outputOf } from "./programs.ts";

const LONGEST_BOOT_MS = 120_000;
const PLACEHOLDER_BYTES = 1024 * 1024;
const KEPT_PROGRAMS = 3;
const CONSOLE_LINES = 12;
const CHANNEL_DRIVER = { serial: "virtio-console", vsock: "virtio-vsock" };
/** A hung kernel is then a dead one, which the host notices at once. */
const KERNEL_ARGUMENTS = ["panic=-1", "oops=panic", "quiet", "cryptomgr.notests", "swiotlb=noforce"];
/** An emulator has no speculation to guard against, and its clocks are too uneven to check against each other. */
const EMULATED_ARGUMENTS = ["tsc=reliable", "no_timer_check", "mitigations=off", "nowatchdog", "init_on_alloc=0"];

/** Puts the kernel and our init in `folder`, as a monitor boots them. */
async function buildGuestImage(
  monitor: Monitor,
  { host, machine }: Launch,
  kernel: GuestKernel,
  folder: string,
): Promise<GuestImage> {
  const programs = await guestPrograms(host);
  const image = { kernel: join(folder, "kernel"), initramfs: join(folder, "initramfs") };
  const entries = [
    ...Object.entries(programs).map(([name, path]) => ({ name, content: readFileSync(path) })),
    { name: "modules" },
    ...kernel.modules().map(({ name, content }) => ({ name: `modules/${name}`, content })),
  ];
  writeFileSync(image.initramfs, packInitramfs(entries));
  copyFileSync(kernel.image, image.kernel);
  // Under root, the monitor is another user.
  for (const path of Object.values(image)) chmodSync(path, 0o644);
  const kernelArguments = [...KERNEL_ARGUMENTS];
  if (machine.accelerator === "emulation") {
    kernelArguments.push(...EMULATED_ARGUMENTS, `tsc_early_khz=${Number(await outputOf([programs.init]))}`);
  }
  return { ...image, kernelArguments, initArgument: monitor.channel };
}

/** Static, since a guest has no library until it has the host's files, and with an image never has the host's. */
async function guestPrograms(host: HostContext): Promise<{ init: string; launcher: string }> {
  if (existsSync(BUILT_GUEST)) return { init: BUILT_GUEST, launcher: BUILT_LAUNCHER };
  const folder = new CachedFolder<true>(join(vmCache(host), "programs", await hashOfSources()), byContent);
  await folder.ensure(async (draft) => {
    compileGuest(join(draft, "init"), host.env);
    compileLauncher(join(draft, "launcher"), host.env, STATIC);
    return true;
  });
  folder.outlast(KEPT_PROGRAMS);
  return { init: join(folder.path, "init"), launcher: join(folder.path, "launcher") };
}

/** Boots a guest until its init says hello, and saves it in `folder`. It is given nothing of any run. */
export async function bootAndSave(
  host: HostContext,
  { monitor, machine, kernel }: VmPlan,
  folder: string,
): Promise<void> {
  const work = join(folder, "work");
  mkdirSync(work);
  const launch = { host, machine, disk: join(work, "disk"), jailFolder: join(work, "jail"), cgroups: [] };
  createBlankDisk(launch.disk, PLACEHOLDER_BYTES);
  const image = await buildGuestImage(monitor, launch, kernel, work);
  const vm = await monitor.boot(launch, image, folder, false);
  try {
    await helloFrom(vm);
    await vm.save();
  } catch (cause) {
    await vm.stop(true);
    const said = cause instanceof CordonError ? "" : await consoleOfBoot(monitor, launch, image, folder);
    throw new CordonError(`The guest did not boot. ${errorMessage(cause)}${said && ` Its last words:\n${said}`}`, {
      remedy: `A guest's kernel needs Linux 5.12 or later, with virtio-mmio, ${CHANNEL_DRIVER[monitor.channel]}, virtio-blk, ext4, FUSE and overlayfs. Check vm.kernel and vm.modules.`,
      cause,
    });
  }
  await vm.stop(true);
  rmSync(work, { recursive: true });
}

/** Rejects with a `CordonError` if the guest could say what went wrong. */
async function helloFrom(vm: BootedVm): Promise<void> {
  const hello = deferred<void>();
  const { channel } = new InitClient(vm.channel, (errno, step) => explainFailure(errno, step, ""), {
    lost: () => new Error("It ended before it could speak."),
    unclaimed: (type) => type === Frame.hello && hello.resolve(),
  });
  channel.watch(hello.reject);
  const timer = setTimeout(() => hello.reject(new Error("It said nothing for two minutes.")), LONGEST_BOOT_MS);
  await hello.promise.finally(() => clearTimeout(timer));
}

async function consoleOfBoot(monitor: Monitor, launch: Launch, image: GuestImage, folder: string): Promise<string> {
  const vm = await monitor.boot({ ...launch, jailFolder: `${launch.jailFolder}-again` }, image, folder, true);
  await helloFrom(vm).catch(() => {});
  await vm.stop(true);
  const lines = vm.output().split("\n");
  return lastLines(
    lines.filter((line) => /cordon-guest|panic|qemu/i.test(line)).join("\n") || vm.output(),
    CONSOLE_LINES,
  );
}
