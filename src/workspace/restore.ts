import { CordonError } from "../core/errors.ts";
import { isWithin, writeWhole } from "../core/files.ts";
import { HOME_TREE, type StagedFiles, type TreeEntry } from "../core/tree.ts";
import { readStart, type Start, writeStart } from "./begin.ts";
import {
  type Carried,
  type Change,
  type ChangeSet,
  carriedFile,
  DATA_FILE,
  type Extent,
  emptyChangeSet,
  INDEX_FILE,
  readChangeSet,
  type Version,
  versionId,
} from "./changes/change-set.ts";
import { Contents } from "./changes/contents.ts";
import { DataFile } from "./changes/data-file.ts";
import { hostPathOf, replacedGitFolder, watchedRepositories } from "./changes/git-folders.ts";
import { HostTree } from "./changes/host-tree.ts";
import { readLedger } from "./changes/ledger.ts";
import { movesBetween, type Pending, pendingOf } from "./changes/pending.ts";
import { withRunLock } from "./lock.ts";
import { isCovered, parentOf } from "./paths.ts";
import { PROJECT_STAGE } from "./plan.ts";
import { changesPath } from "./stored.ts";

/** Starts a run from an earlier one's HOME and unapplied changes. Call it after `beginChanges`. */
export async function restoreChanges(fromRunFolder: string, runFolder: string, files: StagedFiles): Promise<void> {
  const [earlier, start] = [readStart(fromRunFolder), readStart(runFolder)];
  if (earlier.root !== start.root) {
    throw new CordonError(`That run belongs to ${earlier.root}, not to ${start.root}.`, {
      remedy: "Change to its project to continue it.",
    });
  }
  await withRunLock(fromRunFolder, async () => {
    const set = readChangeSet(fromRunFolder) ?? emptyChangeSet();
    const pending = pendingOf(set, readLedger(fromRunFolder));
    const isWritable = start.stages.every(({ writable }) => writable);
    if (!isWritable && pending.changes.length + pending.repositories.length > 0) {
      throw new CordonError("That run has unapplied changes, and a read-only project cannot hold them.", {
        remedy: "Apply them first, or continue with the coding profile.",
      });
    }
    const data = new DataFile(changesPath(fromRunFolder, DATA_FILE));
    const carriedData = new DataFile(changesPath(fromRunFolder, carriedFile(set.generation)));
    try {
      const carried = stillFitting(set, pending, earlier, start);
      writeStart(runFolder, start);
      if (isWritable) await restoreFiles(pending.changes, data, runFolder, start, files);
      for (const tree of [HOME_TREE, ...(isWritable ? start.stages.map(({ name }) => name) : [])]) {
        const entries = carried.filter((entry) => entry.tree === tree);
        if (entries.length > 0) await files.importTree(tree, carriedEntries(entries, carriedData));
      }
    } finally {
      data.close();
      carriedData.close();
    }
  });
}

/**
 * Leaves out the git state that would take a repository back behind the host's. Where unapplied
 * commits are taken over, `start` gets the refs that they are to be compared with.
 */
function stillFitting(set: ChangeSet, pending: Pending, earlier: Start, start: Start): Carried[] {
  const isRestored = new Map<string, boolean>();
  for (const repository of watchedRepositories(earlier)) {
    const isThis = (change: { repository: { gitDir: string } }): boolean =>
      change.repository.gitDir === repository.gitDir;
    const now = start.repositories.find(({ gitDir }) => gitDir === repository.gitDir);
    const unapplied = pending.repositories.find(isThis);
    const inside = set.repositories.find(isThis)?.after ?? repository.refs;
    const isLevel = movesBetween(inside, now?.refs ?? {}).length === 0;
    const isReplaced = replacedGitFolder(earlier, set.carried, repository);
    isRestored.set(repository.commonDir, !isReplaced && (unapplied !== undefined || isLevel));
    if (unapplied && now) now.refs = unapplied.before;
  }
  const innermostFirst = [...isRestored.keys()].sort((a, b) => b.length - a.length);
  return set.carried.filter((entry) => {
    const path = hostPathOf(earlier, entry);
    const folder = path && innermostFirst.find((candidate) => isWithin(path, candidate));
    // The git folder itself is made as a parent, so that it never covers one that the host has by now.
    return !folder || (path !== folder && isRestored.get(folder));
  });
}

async function restoreFiles(
  pending: Change[],
  data: DataFile,
  runFolder: string,
  start: Start,
  files: StagedFiles,
): Promise<void> {
  if (pending.length === 0) return;
  const contents = new Contents(runFolder, []);
  const copy = async (version: Version | undefined): Promise<Version | undefined> =>
    version?.kind === "file" ? contents.add(data.chunks(version), version.mode) : version;
  const changes: Change[] = [];
  const unseen = unseenPaths(pending, new HostTree(start.root));
  try {
    for (const change of pending) {
      const earlier = [...new Set([...(change.earlier ?? []), versionId(change.after)])];
      changes.push({ ...change, before: await copy(change.before), after: await copy(change.after), earlier });
    }
    contents.flush();
  } finally {
    contents.close();
  }
  writeWhole(changesPath(runFolder, INDEX_FILE), JSON.stringify({ ...emptyChangeSet(), changes, unseen }));
  await files.importTree(PROJECT_STAGE, changedEntries(pending, data));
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
  for (const { path, after, mtimeMs = Date.now() } of changes) {
    if (isCovered(parentOf(path), cleared)) continue;
    if (after?.kind !== "directory") cleared.add(path);
    if (after === undefined) yield { kind: "deleted", path };
    else if (after.kind === "symlink") yield { ...after, path };
    else if (after.kind === "directory") yield { ...after, path, opaque: false };
    else yield { kind: "file", path, mode: after.mode, size: after.size, mtimeMs, content: contentOf(after, data) };
  }
}

async function* carriedEntries(entries: Carried[], data: DataFile): AsyncGenerator<TreeEntry> {
  for (const entry of entries) yield entry.kind === "file" ? { ...entry, content: contentOf(entry, data) } : entry;
}

async function* contentOf(extent: Extent, data: DataFile): AsyncGenerator<Buffer> {
  yield* data.chunks(extent);
}
