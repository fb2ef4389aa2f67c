import { relative, resolve } from "node:path";
import { CordonError } from "../../core/errors.ts";
import { isWithin } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import { counted, shellWord } from "../../core/text.ts";
import type { SelectedRun } from "../../run/select.ts";
import type { Skipped } from "../../workspace/changes/change-set.ts";
import type { Effect } from "../../workspace/changes/ledger.ts";
import { BRANCHES, OBJECT_ID, shortRefName } from "../../workspace/git/refs.ts";
import { realPathIfPresent } from "../../workspace/paths.ts";

const MOST_LINES = 20;

/** Typed paths are relative to the current folder, or to the project when that lies elsewhere. */
function typedFrom(host: HostContext, { run }: SelectedRun): string {
  const cwd = realPathIfPresent(host.cwd) ?? host.cwd;
  return isWithin(cwd, run.project) ? cwd : run.project;
}

export function projectPath(host: HostContext, selected: SelectedRun, typed: string): string {
  const { project } = selected.run;
  const path = resolve(typedFrom(host, selected), typed);
  if (typed !== "" && isWithin(path, project)) return relative(project, path);
  throw new CordonError(`"${typed}" is not a path in the project ${project}.`, { remedy: "Use . for all of it." });
}

/** The command that applies these paths of the project. */
export function applyCommand(host: HostContext, selected: SelectedRun, paths: string[]): string {
  const from = typedFrom(host, selected);
  const typed = paths.slice(0, MOST_LINES).map((path) => relative(from, resolve(selected.run.project, path)) || ".");
  return `cordon apply ${selected.run.id} -- ${typed.map(shellWord).join(" ")}`;
}

export function refLines({ run }: SelectedRun, refs: Effect["refs"]): string[] {
  const short = (value: string): string => (OBJECT_ID.test(value) ? value.slice(0, 12) : shortRefName(value));
  return refs.map(({ name, from, to, workTree }) => {
    const kind = name === "HEAD" ? "" : name.startsWith(BRANCHES) ? "branch " : "tag ";
    const place = workTree === run.project ? "" : ` in ${relative(run.project, workTree)}`;
    const move = to ? `${from ? short(from) : "new"} -> ${short(to)}` : `deleted, was ${short(from ?? "")}`;
    return `${kind}${shortRefName(name)}${place}: ${move}`;
  });
}

export function skippedLines(skipped: Skipped[]): string[] {
  const lines = skipped.slice(0, MOST_LINES).map(({ path, reason }) => `Left out ${path}: ${reason}.`);
  const more = skipped.length - lines.length;
  return more > 0 ? [...lines, `Left out ${counted(more, "more path")}.`] : lines;
}
