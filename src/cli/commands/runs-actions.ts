import { CordonError } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { counted, printable, shellWord } from "../../core/text.ts";
import { parseDuration } from "../../core/units.ts";
import { changesOf, pruneRuns, type RemoveOptions, removeRun } from "../../run/housekeeping.ts";
import { selectRun } from "../../run/select.ts";
import { type RunInfo, type RunState, RunStore, runState } from "../../run/store.ts";
import { findProject } from "../../workspace/project.ts";
import { printJson, say } from "../output.ts";
import { printRows } from "../table.ts";

export interface ListFlags {
  all?: boolean;
  since?: string;
  json?: boolean;
}

export interface PruneFlags {
  records?: boolean;
  images?: boolean;
}

interface ListedRun extends Pick<RunInfo, "id" | "name" | "project" | "argv" | "startedAt" | "from"> {
  state: RunState;
  endedAt?: string;
  exitCode?: number;
  reason?: string;
  changes: ReturnType<typeof changesOf>;
}

const WIDEST_COMMAND = 50;

export function listCommand(host: HostContext, flags: ListFlags): void {
  const store = new RunStore(host.stateDir);
  const since = flags.since === undefined ? 0 : parseSince(flags.since);
  const project = projectIfAny(host);
  const listings = store
    .list()
    .filter((run) => !run.removed && Date.parse(run.startedAt) >= since)
    .filter((run) => flags.all || (run.project === project && !run.own) || runState(run) === "running")
    .map((run) => listingOf(run, store.folderOf(run.id)));
  if (flags.json) printJson(listings);
  else if (listings.length === 0) say(flags.all ? "no runs" : "no runs here; cordon ls --all lists every project's");
  else
    printTable(
      listings,
      listings.some((listing) => listing.project !== project),
    );
}

function listingOf(run: RunInfo, folder: string): ListedRun {
  const { id, name, project, argv, startedAt, from, end } = run;
  const changes = changesOf(folder);
  const ending = { endedAt: end?.at, exitCode: end?.exitCode, reason: end?.reason };
  return { id, name, state: runState(run), changes, project, argv, from, startedAt, ...ending };
}

function printTable(listings: ListedRun[], showsProject: boolean): void {
  const rows = [
    ["ID", "NAME", "STARTED", "STATE", "CHANGES", ...(showsProject ? ["PROJECT"] : []), "COMMAND"],
    ...listings.map((run) => [
      run.id,
      run.name ?? "-",
      `${run.startedAt.slice(0, 19)}Z`,
      run.state !== "finished" ? run.state : `${run.reason} ${run.exitCode}`,
      run.changes,
      ...(showsProject ? [printable(run.project)] : []),
      shortened(printable(run.argv.map(shellWord).join(" "))),
    ]),
  ];
  printRows(rows);
}

function shortened(text: string): string {
  return text.length > WIDEST_COMMAND ? `${text.slice(0, WIDEST_COMMAND - 3)}...` : text;
}

function projectIfAny(host: HostContext): string | undefined {
  try {
    return findProject(host).root;
  } catch {
    return undefined;
  }
}

function parseSince(text: string): number {
  if (!/^\d{4}-\d\d-\d\d/.test(text)) return Date.now() - parseDuration(text);
  const time = Date.parse(text);
  if (!Number.isNaN(time)) return time;
  throw new CordonError(`"${text}" is not a date.`, {
    remedy: "Write 2026-12-25, 2026-12-25T10:00Z, or a time such as 2h.",
  });
}

export async function removeCommand(host: HostContext, references: string[], options: RemoveOptions): Promise<void> {
  // A mistyped name stops the command before anything is removed.
  for (const selected of references.map((reference) => selectRun(host, reference))) {
    await removeRun(host, selected, options);
    say(`removed run ${selected.run.id}${options.records ? " and its record" : ""}`);
  }
}

export async function pruneCommand(host: HostContext, { records = false, images }: PruneFlags): Promise<void> {
  const pruned = await pruneRuns(host, records);
  say(`removed the staged files${records ? " and records" : ""} of ${counted(pruned.length, "run")}`);
  if (!images) return;
  const { removed, kept } = await (await import("../../run/run-image.ts")).pruneImages(host);
  say(`removed ${counted(removed, "cached image")}${kept > 0 ? `, and kept ${kept} that a run needs` : ""}`);
}
