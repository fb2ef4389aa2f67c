import { pipeline } from "node:stream/promises";
import { StringDecoder } from "node:string_decoder";
import { errorCode } from "../../core/errors.ts";
import { counted, listed, printable } from "../../core/text.ts";
import type { SelectedRun } from "../../run/select.ts";
import {
  type DiffOptions,
  describeChanges,
  diffChanges,
  type ListedChange,
  listChanges,
} from "../../workspace/diff.ts";
import { diffCommits } from "../../workspace/diff-commits.ts";
import { listedChangeState } from "../../workspace/state.ts";
import { print, printJson, say } from "../output.ts";
import { refLines, skippedLines } from "./changes-words.ts";

export interface DiffFlags extends DiffOptions {
  stat?: boolean;
  json?: boolean;
  commits?: boolean;
}

export async function printDiff(selected: SelectedRun, flags: DiffFlags): Promise<void> {
  const { folder } = selected;
  if (flags.json) return printJson(listChanges(folder, flags).map((change) => ({ id: change.path, ...change })));
  if (flags.commits) return printPatch(diffCommits(folder));
  if (flags.stat) printStat(listChanges(folder, flags));
  else await printPatch(diffChanges(folder, flags));

  const { summary, refs, modes = [], removed } = describeChanges(folder, flags);
  const notes = refLines(selected, refs);
  if (summary.commits > 0)
    notes.unshift(`${counted(summary.commits, "commit")} made inside. To read each, add --commits.`);
  if (modes.length > 0 && !flags.stat) notes.push(`Modes that the patch does not show: ${listed(modes, 10)}`);
  if (summary.protected.length > 0) notes.push(`Protected: ${listed(summary.protected, 10)}`);
  if (summary.ignored > 0 && (!flags.ignored || removed)) {
    notes.push(`Not shown: ${counted(summary.ignored, "git-ignored file")}${removed ? "" : " (see --ignored)"}.`);
  }
  if (removed) notes.push("The run's staged files were removed. This is all that it changed, applied or not.");
  else if (!flags.all && listedChangeState(folder) === "applied")
    notes.push("The run is applied. To see what it changed, add --all.");
  say(...notes, ...skippedLines(summary.skipped));
}

async function printPatch(patch: AsyncIterable<Buffer>): Promise<void> {
  try {
    await pipeline(process.stdout.isTTY ? forTerminal(patch) : patch, process.stdout, { end: false });
  } catch (error) {
    if (errorCode(error) !== "EPIPE") throw error;
  }
}

/** A file's content could otherwise move the cursor and write over what the person is reviewing. */
export async function* forTerminal(patch: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const decoder = new StringDecoder();
  for await (const chunk of patch) yield decoder.write(chunk).replace(/[^\n\t]+/g, printable);
}

function printStat(changes: ListedChange[]): void {
  if (changes.length === 0) return;
  const name = ({ path, kind }: ListedChange): string => printable(kind === "directory" ? `${path}/` : path);
  const width = changes.reduce((widest, change) => Math.min(60, Math.max(widest, name(change).length)), 0);
  for (const change of changes) print(`${change.status.padEnd(8)} ${name(change).padEnd(width)} | ${details(change)}`);
  const total = (count: "insertions" | "deletions"): number => changes.reduce((sum, change) => sum + change[count], 0);
  const lines = `${counted(total("insertions"), "insertion")}(+), ${counted(total("deletions"), "deletion")}(-)`;
  print(`${counted(changes.length, "file")} changed, ${lines}`);
}

function details(change: ListedChange): string {
  const { kind, binary, insertions, deletions, oldMode, mode } = change;
  const size = binary ? "binary" : `+${insertions} -${deletions}`;
  return [
    { file: size, symlink: "link", directory: "folder" }[kind],
    oldMode && `mode ${oldMode} -> ${mode}`,
    change.protected && "protected",
    change.ignored && "git-ignored",
  ]
    .filter(Boolean)
    .join(", ");
}
