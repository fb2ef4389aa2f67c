import type { StagedFiles } from "../../core/tree.ts";
import type { Start } from "../begin.ts";
import { type Carried, type Change, isFolderChange } from "./change-set.ts";
import type { Comparison } from "./comparison.ts";
import { markIgnored } from "./ignored.ts";
import { completesGitFolder, Protection } from "./protection.ts";

/** Marks the changes that `apply` leaves out unless they are named. */
export async function classify(
  changes: Change[],
  comparison: Comparison,
  start: Start,
  inside: { files: StagedFiles; carried: Carried[] },
): Promise<void> {
  await markIgnored(changes, comparison, start, inside);
  const protection = new Protection(start);
  const written = new Set(changes.filter(({ after }) => after).map(({ path }) => path));
  const exists = (path: string): boolean => written.has(path) || comparison.host.stat(path) !== undefined;
  for (const change of changes) {
    const { path, before, after } = change;
    const isLink = before?.kind === "symlink" || after?.kind === "symlink";
    const kind = isLink ? "symlink" : isFolderChange(change) ? "directory" : "file";
    if (protection.has(path, kind) || (kind !== "directory" && completesGitFolder(path, exists)))
      change.protected = true;
  }
}
