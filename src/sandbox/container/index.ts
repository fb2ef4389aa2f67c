import { existsSync } from "node:fs";
import { startRemoteSensor } from "../protocol/remote-sensor.ts";
import type { Launcher } from "./launcher.ts";
import { type LayoutOptions, planFields, planLayout } from "./layout.ts";
import type { KernelLimits } from "./limits.ts";
import type { OwnSandbox } from "./own-sandbox.ts";
import { privateFoldersWithMounts } from "./root-plan.ts";
import { createScratch } from "./scratch.ts";
import { stagedFiles } from "./staged-files.ts";

export interface ContainerSandboxOptions extends LayoutOptions {
  /** The host folder for all writes. If an earlier start left it, its staged files are mounted again. */
  scratch: string;
  limits: KernelLimits;
}

/** Starts a sandbox that shares the host's kernel. It is still being built when this returns: see `ready`. */
export async function startContainerSandbox(launcher: Launcher, options: ContainerSandboxOptions): Promise<OwnSandbox> {
  const { scratch, stages, limits } = options;
  const { init } = launcher;
  const layout = await planLayout(options, !existsSync(scratch), launcher.readStamps);
  const { identity, steps, env, plainEnv, toolEnv, notes, planApart } = layout;
  const apart = planApart(steps);
  createScratch(scratch, identity);
  limits.create();
  const ready = init.prepare(planFields(identity, scratch, limits.entrances, [...steps, ...apart.steps])).then(notes);
  ready.catch(() => {});
  return {
    enforced: { isolation: "container", hostUid: identity.user.host, limits: limits.enforced },
    env,
    plainEnv,
    ready,
    files: stagedFiles(init, stages, toolEnv, () => init.createContainer({}, limits.toolProcessRlimit)),
    startSensor: (request) => startRemoteSensor(init.channel, request),
    createContainer: (container) => init.createContainer(container, limits.processRlimit, apart.mounts),
    measureDisk: () => init.measure("."),
    limitsStruck: () => limits.struck(),
    relaxLimits: () => limits.relax(),
    discardFiles: () => init.discard(".", [...privateFoldersWithMounts(steps), ...apart.mountPoints]),
    stop: launcher.stop,
    insides: { init, toolEnv, apart: apart.mounts, rlimits: [limits.processRlimit, limits.toolProcessRlimit] },
  };
}
