import { CordonError } from "../core/errors.ts";
import type { HostContext } from "../core/host-context.ts";
import { findProject } from "../workspace/project.ts";
import { type RunInfo, RunStore, runState } from "./store.ts";

export interface SelectedRun {
  run: RunInfo;
  folder: string;
}

/** The run that a command's RUN argument means: a name, an id or its prefix, or this project's latest. */
export function selectRun(host: HostContext, reference: string | undefined): SelectedRun {
  const store = new RunStore(host.stateDir);
  const run = reference === undefined ? latestRun(host, store) : store.find(reference);
  return { run, folder: store.folderOf(run.id) };
}

function latestRun(host: HostContext, store: RunStore): RunInfo {
  const { root } = findProject(host);
  const run = store.latest(root);
  if (run) return run;
  throw new CordonError(`There is no run of ${root} yet.`, {
    remedy: "Start one with: cordon run -- COMMAND, or name one from: cordon ls --all",
  });
}

/** The same, but with no argument a live run of this project goes before a later one that has ended. */
export function selectLiveRun(host: HostContext, reference: string | undefined): SelectedRun {
  const store = new RunStore(host.stateDir);
  const live = reference ?? store.latest(findProject(host).root, (run) => runState(run) === "running")?.id;
  return selectRun(host, live);
}
