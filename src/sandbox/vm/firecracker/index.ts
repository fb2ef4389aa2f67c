import { chmodSync, chownSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Duplex, PassThrough } from "node:stream";
import { CordonError, errorMessage } from "../../../core/errors.ts";
import type { HostContext } from "../../../core/host-context.ts";
import { pause } from "../../../core/wait.ts";
import {
  type BootedVm,
  type GuestImage,
  type Launch,
  type Machine,
  type Monitor,
  type RunningVm,
  VSOCK_PORT,
} from "../monitor.ts";
import { lastLines, outputOf, requireProgram } from "../programs.ts";
import { callApi } from "./api.ts";
import { examineInstallation, findPrograms, type Installation, requireFit } from "./installation.ts";
import { type Binding, type FirecrackerJail, startJail } from "./jail.ts";
import { unpackKernel } from "./kernel.ts";
import { type ApiRequest, bootRequests, IN_JAIL, RESTORE_REQUESTS, SAVE_REQUESTS } from "./requests.ts";
import { joinGuest } from "./vsock.ts";

const LONGEST_START_MS = 30_000;
/** Saving writes out all of the guest's memory, used or not. */
const SLOWEST_SAVED_BYTES_A_MS = 10 * 1024;
const REDIAL_MS = 10;

/** Fails, with a remedy, unless Firecracker is installed and this user can run such a machine on it. */
export async function findFirecracker(host: HostContext, machine: Machine): Promise<Monitor> {
  requireFit(machine, process.geteuid?.());
  return firecrackerMonitor(await examineInstallation(findPrograms(host)));
}

export function firecrackerMonitor(installation: Installation, patienceMs: number = LONGEST_START_MS): Monitor {
  const { size, mtimeMs } = statSync(installation.firecracker);
  return {
    name: "firecracker",
    channel: "vsock",
    fingerprint: JSON.stringify([installation.firecracker, installation.version, size, mtimeMs]),
    boot: (...args) => boot(installation, patienceMs, ...args),
    restore: (...args) => restore(installation, patienceMs, ...args),
  };
}

async function boot(
  installation: Installation,
  patienceMs: number,
  launch: Launch,
  guest: GuestImage,
  saveIn: string,
  showsConsole: boolean,
): Promise<BootedVm> {
  const { host, machine, jailFolder } = launch;
  const kernel = join(jailFolder, "vmlinux");
  mkdirSync(jailFolder, { recursive: true, mode: 0o700 });
  await unpackKernel(guest.kernel, kernel, host);
  chmodSync(kernel, 0o444);
  const saved = savedFiles(saveIn, "rw");
  for (const { path } of saved) writeFileSync(path, "", { mode: 0o600 });
  const image: Binding[] = [
    { path: kernel, inside: IN_JAIL.kernel, access: "ro" },
    { path: guest.initramfs, inside: IN_JAIL.initramfs, access: "ro" },
  ];
  const jail = startJail(installation, launch, [...image, ...saved], machine.memory);
  await within(jail, patienceMs, "start", () => send(jail, bootRequests(machine, guest, showsConsole)));
  // A guest that does not come up is for the caller to explain, from its console.
  const channel = await within(jail, patienceMs, "boot", () => openChannel(jail)).catch(endedChannel);
  const save = async (): Promise<void> => {
    // The channel stays open. A restored guest then says hello only after it has seen that connection reset.
    await within(jail, patienceMs + machine.memory / SLOWEST_SAVED_BYTES_A_MS, "save the guest", () =>
      send(jail, SAVE_REQUESTS),
    );
    await seal(saved, host);
  };
  return { ...runningVm(jail, channel), save };
}

async function restore(
  installation: Installation,
  patienceMs: number,
  launch: Launch,
  savedIn: string,
): Promise<RunningVm> {
  const jail = startJail(installation, launch, savedFiles(savedIn, "ro"), statSync(launch.disk).size);
  return within(jail, patienceMs, "restore the guest", async () => {
    await send(jail, RESTORE_REQUESTS);
    return runningVm(jail, await openChannel(jail));
  });
}

function savedFiles(folder: string, access: Binding["access"]): Binding[] {
  return (["memory", "devices"] as const).map((name) => ({ path: join(folder, name), inside: IN_JAIL[name], access }));
}

/** Takes the saved files back from the monitor's user, who from now on may only read them. */
async function seal(saved: Binding[], host: HostContext): Promise<void> {
  for (const { path } of saved) {
    // Most of the memory is zeros. A file system without holes keeps them.
    await outputOf([requireProgram("fallocate", "util-linux", host), "--dig-holes", path]).catch(() => {});
    chownSync(path, 0, 0);
    chmodSync(path, 0o444);
  }
}

async function send(jail: FirecrackerJail, requests: ApiRequest[]): Promise<void> {
  for (const request of requests) await callApi(await jail.connect(IN_JAIL.api), request);
}

/** Firecracker hangs up on each call until the guest's init listens. */
async function openChannel(jail: FirecrackerJail): Promise<Duplex> {
  for (; ; await pause(REDIAL_MS)) {
    const socket = await jail.connect(IN_JAIL.vsock);
    if (await joinGuest(socket, VSOCK_PORT)) return socket;
  }
}

function endedChannel(): Duplex {
  const channel = new PassThrough();
  setImmediate(() => channel.destroy());
  return channel;
}

function runningVm({ hostUid, output, stop }: FirecrackerJail, channel: Duplex): RunningVm {
  return { channel, hostUid, output, stop };
}

/** If `work` fails or takes too long, the monitor is ended, and the error has its last words. */
async function within<T>(jail: FirecrackerJail, limitMs: number, aim: string, work: () => Promise<T>): Promise<T> {
  let isLate = false;
  const timer = setTimeout(() => {
    isLate = true;
    void jail.stop(true);
  }, limitMs);
  try {
    return await work();
  } catch (cause) {
    clearTimeout(timer);
    await jail.stop(true);
    const why = [isLate ? "It did not answer in time." : errorMessage(cause), lastLines(jail.output())];
    throw new CordonError(`Firecracker could not ${aim}. ${why.join("\n").trim()}`, {
      remedy:
        "Cordon has not been run on a real Firecracker: see docs/isolation/firecracker.md.\nOr set vm.monitor to qemu.",
      cause,
    });
  } finally {
    clearTimeout(timer);
  }
}
