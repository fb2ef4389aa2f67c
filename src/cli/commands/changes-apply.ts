import type { HostContext } from "../../core/host-context.ts";
import { counted, listed } from "../../core/text.ts";
import { withRecordedEffect } from "../../run/effect-recorder.ts";
import type { SelectedRun } from "../../run/select.ts";
import { type ApplyOptions, type ApplyResult, applyChanges } from "../../workspace/apply.ts";
import { undoApply } from "../../workspace/undo.ts";
import { say } from "../output.ts";
import { applyCommand, refLines, skippedLines } from "./changes-words.ts";

export type ApplyFlags = Omit<ApplyOptions, "beforeEffect">;

/** Applies, records and reports. The run's changes must be up to date. Conflicts that are left set exit status 1. */
export async function applyRun(host: HostContext, selected: SelectedRun, flags: ApplyFlags = {}): Promise<void> {
  const result = await withRecordedEffect(host, selected, { type: "workspace.apply" }, (beforeEffect) =>
    applyChanges(selected.folder, { ...flags, beforeEffect }),
  );
  const { paths, refs, commits, merged, conflicts, reinstall } = result;
  const changed = paths.length + refs.length > 0;
  const what = counted(paths.length, "file") + (commits > 0 ? ` and ${counted(commits, "commit")}` : "");
  say(
    changed ? `Applied ${what}. To take that back: cordon undo ${selected.run.id}` : "Nothing was applied.",
    ...refLines(selected, refs),
    ...(merged.length > 0 ? [`Merged with your own edits: ${listed(merged, 10)}`] : []),
    ...conflicts.map(({ path, reason, marked }) => `Conflict in ${path}: ${reason}. ${conflictOutcome(marked)}`),
    ...result.notes,
    ...heldLines(host, selected, result),
    ...skippedLines(result.skipped),
    ...(reinstall.length > 0 ? [`${listed(reinstall)} changed, so reinstall the project's packages.`] : []),
  );
  if (conflicts.length > 0) process.exitCode = 1;
}

export async function undoRun(host: HostContext, selected: SelectedRun): Promise<void> {
  const { paths, refs, earlierApplies } = await withRecordedEffect(
    host,
    selected,
    { type: "workspace.undo" },
    (beforeEffect) => undoApply(selected.folder, { beforeEffect }),
  );
  say(
    `Took back ${counted(paths.length, "file")}. The changes are staged again.`,
    ...refLines(selected, refs),
    ...(earlierApplies > 0 ? [`Still in place: ${counted(earlierApplies, "earlier apply", "earlier applies")}.`] : []),
  );
}

function conflictOutcome(marked: boolean): string {
  return marked ? "It has conflict markers now." : "Yours is as it was.";
}

function heldLines(host: HostContext, selected: SelectedRun, { held }: ApplyResult): string[] {
  const lines: string[] = [];
  const needYes = [...new Set([...held.protected, ...held.commitsNeed])];
  if (held.protected.length > 0) lines.push(`Not applied, because protected: ${listed(held.protected, 10)}`);
  if (held.commitsNeed.length > 0) {
    lines.push(`The commits wait, because they touch protected or hidden paths: ${listed(held.commitsNeed, 10)}`);
  } else if (held.commits) {
    lines.push(`The commits are still staged. To bring them: cordon apply ${selected.run.id}`);
  }
  if (needYes.length > 0) lines.push(`Read those, then name them: ${applyCommand(host, selected, needYes)}`);
  if (held.ignored.length > 0) {
    const count = counted(held.ignored.length, "git-ignored file");
    lines.push(
      `Not applied: ${count}. To take any, name it or its folder after --. List them with diff --stat --ignored.`,
    );
  }
  return lines;
}
