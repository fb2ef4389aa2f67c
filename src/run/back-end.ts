import { hasHook } from "../core/hook.ts";
import type { ToolSettings } from "../core/policy.ts";
import type { Progress } from "../core/progress.ts";
import { startContainerSandbox } from "../sandbox/container/index.ts";
import type { Launcher } from "../sandbox/container/launcher.ts";
import type { LayoutOptions } from "../sandbox/container/layout.ts";
import { KernelLimits } from "../sandbox/container/limits.ts";
import { claimResources, releaseResources, releaseResourcesLater } from "./leftovers.ts";
import { scratchOf } from "./scratch.ts";
import type { RunParts } from "./start.ts";

export interface BackEndRequest extends Pick<RunParts, "host" | "store" | "info" | "folder" | "plan" | "pod"> {
  /** Missing in a Pod. */
  launcher?: Launcher;
  tools: ToolSettings;
  apart?: LayoutOptions["apart"];
  progress: Progress | undefined;
}

type BackEnd = Pick<RunParts, "sandbox" | "release">;
type Undo = (() => unknown)[];

/** Starts the sandbox that the policy asks for. What it takes is also added to `undo`, for a start that fails. */
export async function startBackEnd(request: BackEndRequest, undo: Undo): Promise<BackEnd> {
  const { host, plan, tools } = request;
  const layout: LayoutOptions = {
    host,
    project: plan.settingsRoot,
    stages: plan.workspace.stages,
    mounts: [...plan.policy.mounts, ...plan.workspace.readOnlyPaths],
    image: plan.image,
    links: plan.links,
    tools,
    ownFiles: hasHook(plan.policy) ? await (await import("./hook/files.ts")).hookFiles(host) : undefined,
    apart: request.apart,
  };
  const startHere = plan.policy.isolation === "container" ? startContainer : startInVm;
  const backEnd = await (request.pod?.startSandbox(layout, undo) ?? startHere(request, layout, undo));
  if (plan.image) {
    backEnd.sandbox.enforced.image = plan.image.digest;
    if (!request.pod?.resumed) (await import("./run-image.ts")).saveRunImage(request.folder, plan.image, host);
  }
  return backEnd;
}

async function startContainer(request: BackEndRequest, layout: LayoutOptions, undo: Undo): Promise<BackEnd> {
  const { store, info, folder, plan, launcher } = request;
  const limits = new KernelLimits(`cordon-${info.id}`, plan.policy.limits);
  const release = (later?: boolean): Promise<void> =>
    (later ? releaseResourcesLater : releaseResources)(store, info.id, limits.folders);
  claimResources(store, info.id, limits.folders);
  undo.push(release);
  const sandbox = await startContainerSandbox(launcher as Launcher, { ...layout, scratch: scratchOf(folder), limits });
  undo.push(() => sandbox.stop());
  return { sandbox, release };
}

async function startInVm(request: BackEndRequest, layout: LayoutOptions, undo: Undo): Promise<BackEnd> {
  const { store, info, plan, launcher, progress } = request;
  const { startVm, vmSettings } = await import("./vm.ts");
  // It has only read the project's stamps.
  void launcher?.stop();
  return startVm({ store, id: info.id, layout, ...vmSettings(plan.policy), progress }, undo);
}
