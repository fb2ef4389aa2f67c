import { realpathSync } from "node:fs";
import { CordonError } from "../../core/errors.ts";
import { isWithin } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { ToolSettings } from "../../core/policy.ts";
import type { ReadStamps, Stage } from "../../core/tree.ts";
import { type Field, listField } from "../protocol/frames.ts";
import type { Apart, ApartPlan } from "./apart.ts";
import { baseEnvironment } from "./environment.ts";
import { hostView, type RootEntry } from "./host-view/index.ts";
import { formatMap, type Identity, sandboxIdentity } from "./identity.ts";
import type { ImageRoot } from "./image-view.ts";
import { planRoot, type RootOptions, type Step } from "./root-plan.ts";

export interface LayoutOptions {
  host: HostContext;
  project: string;
  stages: Stage[];
  /** Takes the place of the host's system and toolchains. */
  image?: ImageRoot;
  /** More host paths to show, read-only. */
  mounts: string[];
  /** Other spellings of paths inside: link to target. */
  links?: Record<string, string>;
  tools: ToolSettings;
  ownFiles?: RootOptions["ownFiles"];
  /** Containers that will have writable folders of their own. */
  apart?: Apart[];
  /** Ends the names of this start's private folders. Left out: nothing at first, and then the time. */
  generation?: string;
  /** Host paths, without links, of which the root may show nothing. */
  withheld?: string[];
}

/** What a workload finds around it, which is the same in every back end. */
export interface Layout {
  identity: Identity;
  steps: Step[];
  env: Record<string, string>;
  /** The same, without what `tools` adds. */
  plainEnv: Record<string, string>;
  /** Adds the containers that stand apart to the steps that init is given. */
  planApart(root: Step[]): ApartPlan;
  /** For Cordon's own tools, which must run no program of the project. */
  toolEnv: Record<string, string>;
  /** For the person, given the folders that could not be shown. Fails if the policy asked for one of those. */
  notes(leftOut: string[]): string[];
}

/** `isFirstStart` is false where an earlier start has left its files. */
export async function planLayout(
  options: LayoutOptions,
  isFirstStart: boolean,
  readStamps?: ReadStamps,
): Promise<Layout> {
  const { host, project, stages, ownFiles } = options;
  const identity = sandboxIdentity(host.user);
  const shown = { project, mounts: options.mounts };
  const image = options.image && (await import("./image-view.ts")).imageView(host, options.image, shown);
  const view = image ?? (await hostView(host, shown, readStamps));
  const home = host.home === "/" ? `/home/${identity.name}` : host.home;
  const links = Object.entries(options.links ?? {}).map(
    ([path, target]): RootEntry => ({ kind: "symlink", path, target }),
  );
  // What a workload left in HOME could redirect the mounts below it, so a second start takes a new one.
  const generation = options.generation ?? (isFirstStart ? "" : `-${Date.now()}`);
  if (options.withheld) checkWithheld(view.entries, options.withheld);
  const hostEntries = [...view.entries, ...links];
  const { homeFiles } = options.tools;
  const plainEnv = { ...baseEnvironment(host, identity.name, home, view.path), ...view.env };
  const env = { ...plainEnv, ...options.tools.env };
  const { apart = [] } = options;
  const planApart = apart.length > 0 ? (await import("./apart.ts")).planApart : undefined;
  // A workspace of the sandbox's own is its only stage, and `project` is then an empty folder.
  const workspace = (stages.find(({ path }) => path === project) ?? stages[0])?.path ?? project;
  const toolPath = view.path.split(":").filter((folder) => folder.startsWith("/") && !isWithin(folder, project));
  return {
    identity,
    steps: planRoot({
      identity,
      hostEntries,
      stages,
      home,
      homeFiles,
      ownFiles,
      generation,
      surround: image?.surround,
    }),
    env,
    plainEnv,
    planApart: (root) =>
      planApart?.(root, apart, { project: workspace, home, homeFiles: Object.keys(homeFiles) }) ?? {
        steps: [],
        mounts: new Map(),
        mountPoints: [],
      },
    toolEnv: { ...env, PATH: toolPath.join(":") },
    notes: (leftOut) => [...(image?.notes ?? []), ...leftOut.map((path) => noteOnLeftOut(path, options.mounts))],
  };
}

function checkWithheld(entries: RootEntry[], withheld: string[]): void {
  for (const { kind, path } of entries) {
    const shown = withheld.find((other) => isWithin(other, path) || isWithin(path, other));
    if (shown && kind !== "symlink" && kind !== "empty")
      throw new CordonError(`${path} cannot be shown inside, because ${shown} must stay outside.`);
  }
}

/** The fields of `prepare`. */
export function planFields({ user, group }: Identity, scratch: string, cgroups: string[], steps: Step[]): Field[] {
  const ids = [formatMap(user.ranges), formatMap(group.ranges), user.inside, group.inside];
  return [...ids, scratch, ...listField(cgroups), steps.length, ...steps.flat()];
}

/** A plain bind would work there, but would let the workload reach any socket in it. */
function noteOnLeftOut(path: string, mounts: string[]): string {
  const note = `${path} cannot be shown inside: something is mounted below it, or its file system cannot carry an overlay.`;
  if (!mounts.some((mount) => isWithin(path, realpathSync(mount)) || isWithin(realpathSync(mount), path))) return note;
  throw new CordonError(note, { remedy: "In mounts, name the folders below it one by one, or a copy of it." });
}
