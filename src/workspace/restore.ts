import { CordonError } from "../core/errors.ts";
import { isWithin } from "../core/files.ts";
import { listed } from "../core/text.ts";
import { HOME_TREE, type StagedFiles, type TreeEntry } from "../core/tree.ts";
import { readStart, type Start, writeStart } from "./begin.ts";
import { recordLineage, refHistories } from "./chain/lineage.ts";
import {
  type Carried,
  type Change,
  type ChangeSet,
  carriedFile,
  DATA_FILE,
  emptyChangeSet,
  isSame,
  readChangeSet,
} from "./changes/change-set.ts";
import { DataFile } from "./changes/data-file.ts";
import { hostPathOf, replacedGitFolder, watchedRepositories } from "./changes/git-folders.ts";
import { type Ledger, readLedger, takenVersions } from "./changes/ledger.ts";
import { movesBetween, type Pending, pendingOf } from "./changes/pending.ts";
import { headCommit } from "./git/refs.ts";
import { withRunLock } from "./lock.ts";
import { byPath } from "./paths.ts";
import { contentOf, restoreFiles } from "./restore-files.ts";
import { changesPath } from "./stored.ts";

/** Starts a run from an earlier one's HOME and unapplied changes, and returns notes. Call it after `beginChanges`. */
export async function restoreChanges(fromRunFolder: string, runFolder: string, files: StagedFiles): Promise<string[]> {
  const [earlier, start] = [readStart(fromRunFolder), readStart(runFolder)];
  if (earlier.root !== start.root) {
    throw new CordonError(`That run belongs to ${earlier.root}, not to ${start.root}.`, {
      remedy: "Change to its project to continue it.",
    });
  }
  return withRunLock(fromRunFolder, async () => {
    // Refuses a run that was removed during the wait, which would otherwise seem to have changed nothing.
    readStart(fromRunFolder);
    const set = readChangeSet(fromRunFolder) ?? emptyChangeSet();
    const ledger = readLedger(fromRunFolder);
    const pending = pendingOf(set, ledger);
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
      const changes = isWritable ? [...pending.changes, ...takenBack(set, ledger)].sort(byPath) : [];
      const unmerged = await restoreFiles(changes, data, { runFolder, earlier, start }, files);
      for (const tree of [HOME_TREE, ...(isWritable ? start.stages.map(({ name }) => name) : [])]) {
        const entries = carried.filter((entry) => entry.tree === tree);
        if (entries.length > 0) await files.importTree(tree, carriedEntries(entries, carriedData));
      }
      // Last, so that a run killed before it has all the work never counts for the earlier ones.
      if (changes.length > 0 || start.repositories.some(({ inherited }) => inherited))
        recordLineage(fromRunFolder, runFolder);
      if (unmerged.length === 0) return [];
      return [`Your own edits could not be merged in, so this run does not see them in: ${listed(unmerged, 10)}`];
    } finally {
      data.close();
      carriedData.close();
    }
  });
}

/** The changes of still earlier runs that this one undid. They count again if the host applies those runs. */
function takenBack(set: ChangeSet, ledger: Ledger): Change[] {
  const taken = takenVersions(ledger);
  return set.changes.filter(
    ({ path, inherited, before, after }) => inherited && isSame(before, after) && !taken.has(path),
  );
}

/**
 * Leaves out the git state that would take a repository back behind the host's. Where unapplied
 * commits are taken over, `start` gets the refs that they are to be compared with.
 */
function stillFitting(set: ChangeSet, pending: Pending, earlier: Start, start: Start): Carried[] {
  const isRestored = new Map<string, boolean>();
  const staleIndexes = new Set<string>();
  for (const repository of watchedRepositories(earlier)) {
    const isThis = (change: { repository: { gitDir: string } }): boolean =>
      change.repository.gitDir === repository.gitDir;
    const now = start.repositories.find(({ gitDir }) => gitDir === repository.gitDir);
    const unapplied = pending.repositories.find(isThis);
    const inside = set.repositories.find(isThis)?.after ?? repository.refs;
    const isLevel = movesBetween(inside, now?.refs ?? {}).length === 0;
    const isReplaced = replacedGitFolder(earlier, set.carried, repository);
    isRestored.set(repository.commonDir, !isReplaced && (unapplied !== undefined || isLevel));
    // The host's commits show through on a branch that the sandbox left alone, and an older index would revert them.
    const followsHost = !unapplied?.moves.some(({ name }) => name === "HEAD" || name === inside.HEAD);
    if (followsHost && headCommit(inside) !== now?.commit) staleIndexes.add(`${repository.gitDir}/index`);
    if (unapplied && now) {
      now.refs = unapplied.before;
      now.inherited = refHistories(repository, set.repositories.find(isThis));
    }
  }
  const innermostFirst = [...isRestored.keys()].sort((a, b) => b.length - a.length);
  return set.carried.filter((entry) => {
    const path = hostPathOf(earlier, entry);
    if (path && staleIndexes.has(path)) return false;
    const folder = path && innermostFirst.find((candidate) => isWithin(path, candidate));
    // The git folder itself is made as a parent, so that it never covers one that the host has by now.
    return !folder || (path !== folder && isRestored.get(folder));
  });
}

async function* carriedEntries(entries: Carried[], data: DataFile): AsyncGenerator<TreeEntry> {
  for (const entry of entries) yield entry.kind === "file" ? { ...entry, content: contentOf(entry, data) } : entry;
}
