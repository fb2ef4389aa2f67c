import { rmSync } from "node:fs";
import { errorCode } from "../core/errors.ts";
import { writeWhole } from "../core/files.ts";
import type { StagedFiles, TreeEntry } from "../core/tree.ts";
import { type MergeContext, resolve } from "./apply/merge.ts";
import type { Start } from "./begin.ts";
import {
  type Change,
  type Extent,
  emptyChangeSet,
  historyOf,
  INDEX_FILE,
  isSame,
  type Version,
} from "./changes/change-set.ts";
import { Contents } from "./changes/contents.ts";
import type { DataFile } from "./changes/data-file.ts";
import { repositoryOf } from "./changes/git-base.ts";
import { HostTree } from "./changes/host-tree.ts";
import { isCovered, parentOf } from "./paths.ts";
import { PROJECT_STAGE } from "./plan.ts";
import { changesPath } from "./stored.ts";

interface Continuation {
  runFolder: string;
  earlier: Start;
  start: Start;
}

/** Gives a run an earlier one's changes, merged with the host's newer files. Returns the paths that would not merge. */
export async function restoreFiles(
  pending: Change[],
  data: DataFile,
  { runFolder, earlier, start }: Continuation,
  files: StagedFiles,
): Promise<string[]> {
  if (pending.length === 0) return [];
  const contents = new Contents(runFolder, []);
  const context = { contents, scratch: changesPath(runFolder, "scratch"), searchPath: start.searchPath };
  const copy = (version: Version | undefined): Version | undefined =>
    version?.kind === "file" ? contents.add(data.chunks(version), version.mode) : version;
  const host = new HostTree(start.base ?? start.root);
  const hidden = new Set(start.hidden);
  const changes: Change[] = [];
  const unmerged: string[] = [];
  try {
    for (const change of pending) {
      const { path } = change;
      const inherited = historyOf(change).map((version) => copy(version ?? undefined) ?? null);
      const before = copy(change.before);
      const copied = { ...change, before, after: inherited.at(-1) ?? undefined, inherited };
      // Merging a file that is hidden by now would show the host's copy to the sandbox.
      const merged = isCovered(path, hidden) ? copied : onHostsVersion(copied, host, context);
      // A change that was taken back must not cover what the host has put there since.
      if (isSame(before, copied.after) && !(merged && isSame(merged.before, before))) continue;
      if (!merged) unmerged.push(path);
      changes.push(merged ?? { ...copied, baseCommit: change.baseCommit ?? repositoryOf(earlier, path)?.commit });
    }
    contents.flush();
    const unseen = unseenPaths(changes, host);
    writeWhole(changesPath(runFolder, INDEX_FILE), JSON.stringify({ ...emptyChangeSet(), changes, unseen }));
    await files.importTree(PROJECT_STAGE, changedEntries(changes, contents));
    return unmerged;
  } finally {
    contents.close();
    rmSync(context.scratch, { recursive: true, force: true });
  }
}

/** The same change, made to what the host has now. Undefined if the two conflict. */
function onHostsVersion(change: Change, host: HostTree, context: MergeContext): Change | undefined {
  try {
    const before = host.save(change.path, context.contents);
    const resolution = resolve(change, before, context);
    if (resolution.outcome === "conflict") return undefined;
    const moved = { ...change, before, baseless: undefined, baseCommit: undefined };
    return resolution.outcome === "clean" ? moved : { ...moved, after: resolution.version, mtimeMs: undefined };
  } catch (error) {
    if (errorCode(error) === "EACCES" || errorCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** What the host has in folders that were removed inside, beyond what was removed with them. */
function unseenPaths(changes: Change[], host: HostTree): string[] {
  const changed = new Set(changes.map(({ path }) => path));
  return changes
    .filter(({ after }) => after?.kind !== "directory")
    .flatMap(({ path }) => host.children(path).filter((child) => !changed.has(child)));
}

async function* changedEntries(changes: Change[], data: DataFile): AsyncGenerator<TreeEntry> {
  const cleared = new Set<string>();
  for (const { path, before, after, mtimeMs = Date.now() } of changes) {
    if ((!before && !after) || isCovered(parentOf(path), cleared)) continue;
    if (after?.kind !== "directory") cleared.add(path);
    if (after === undefined) yield { kind: "deleted", path };
    else if (after.kind === "symlink") yield { ...after, path };
    else if (after.kind === "directory") yield { ...after, path, opaque: false };
    else yield { kind: "file", path, mode: after.mode, size: after.size, mtimeMs, content: contentOf(after, data) };
  }
}

export async function* contentOf(extent: Extent, data: DataFile): AsyncGenerator<Buffer> {
  yield* data.chunks(extent);
}
