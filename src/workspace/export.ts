import { rmSync, truncateSync } from "node:fs";
import { writeWhole } from "../core/files.ts";
import { HOME_TREE, type StagedFiles, type TreeEntry } from "../core/tree.ts";
import { readStart, type Start } from "./begin.ts";
import {
  type Change,
  type ChangeSet,
  carriedFile,
  DATA_FILE,
  emptyChangeSet,
  INDEX_FILE,
  type RepositoryChange,
  readChangeSet,
} from "./changes/change-set.ts";
import type { Comparison } from "./changes/comparison.ts";
import { DataFile } from "./changes/data-file.ts";
import {
  isForeign,
  isGitPath,
  replacedGitFolder,
  stoppedInRebase,
  watchedRepositories,
  wroteInGitFolder,
} from "./changes/git-folders.ts";
import { Intake, type SoundEntry } from "./changes/intake.ts";
import { type Ledger, readLedger } from "./changes/ledger.ts";
import { type ChangeSummary, pendingOf, summarise } from "./changes/pending.ts";
import { withRunLock } from "./lock.ts";
import { below, isCovered, joined, namesIn, parentOf, statIfPresent } from "./paths.ts";
import { PROJECT_STAGE } from "./plan.ts";
import { changesPath } from "./stored.ts";

export type { ChangeSummary };

const REF_FILES = /^(HEAD|packed-refs|refs|refs\/stash|refs\/(heads|tags)(\/.*)?|reftable\/.*)$/s;
const INDEX_BYTES_OF_MANY = 100_000;
const UNFINISHED_REBASE =
  "a rebase is unfinished inside, so HEAD stays and the files are half rebased; finish it with cordon run --continue";

interface Export {
  runFolder: string;
  files: StagedFiles;
  start: Start;
  previous: ChangeSet;
  ledger: Ledger;
  intake: Intake;
}

/** Stores what the sandbox has changed so far, and sums up the part that is not applied. */
export async function exportChanges(runFolder: string, files: StagedFiles): Promise<ChangeSummary> {
  const start = readStart(runFolder);
  return withRunLock(runFolder, async () => {
    const previous = readChangeSet(runFolder) ?? emptyChangeSet();
    const ledger = readLedger(runFolder);
    const generation = previous.generation + 1;
    const data = new DataFile(changesPath(runFolder, carriedFile(generation)), { gathers: true });
    const intake = new Intake(data);
    const job: Export = { runFolder, files, start, previous, ledger, intake };
    let current = previous.generation;
    const contents = changesPath(runFolder, DATA_FILE);
    const sizeBefore = statIfPresent(contents)?.size ?? 0;
    try {
      // Asked for now, so that the sandbox gets going on it while the others are read.
      const project = start.stages.some(({ writable }) => writable) ? files.exportTree(PROJECT_STAGE) : undefined;
      const others = start.stages.filter(({ name, writable }) => writable && name !== PROJECT_STAGE);
      for (const tree of [...others.map(({ name }) => name), HOME_TREE]) {
        const check = intake.checker(() => {});
        for await (const given of files.exportTree(tree)) {
          const entry = check(given);
          if (entry) await intake.carry(tree, entry);
        }
      }
      const changes = project ? await exportProject(job, project) : [];
      const repositories = await exportRepositories(job, generation);
      const { carried, skipped } = intake;
      data.close();
      const set: ChangeSet = { ...previous, generation, changes, repositories, skipped, carried };
      writeWhole(changesPath(runFolder, INDEX_FILE), JSON.stringify(set));
      current = generation;
      return summarise(pendingOf(set, ledger));
    } finally {
      data.abandon();
      removeOtherExports(runFolder, current);
      // What a failed export has stored would keep a full disk full.
      if (current !== generation && statIfPresent(contents)) truncateSync(contents, sizeBefore);
    }
  });
}

/** Whether the latest export had more than about 500. */
export function holdsManyPaths(runFolder: string): boolean {
  return (statIfPresent(changesPath(runFolder, INDEX_FILE))?.size ?? 0) > INDEX_BYTES_OF_MANY;
}

async function exportProject(
  { runFolder, files, start, previous, ledger, intake }: Export,
  entries: AsyncIterable<TreeEntry>,
): Promise<Change[]> {
  const hidden = new Set(start.hidden);
  const refused = new Set<string>();
  const check = intake.checker((path, reason) => {
    refused.add(path);
    if (!isGitPath(start, path)) intake.leaveOut(path, reason);
  });
  // Most commands change no file, and need none of this code.
  const compare = async (): Promise<Comparison> =>
    new (await import("./changes/comparison.ts")).Comparison(runFolder, start, previous, ledger, intake);
  let comparison = previous.changes.some(({ inherited }) => inherited) ? await compare() : undefined;
  try {
    for await (const given of entries) {
      const entry = check(given);
      if (!entry) continue;
      if (isGitPath(start, entry.path)) {
        noteGitPath(entry, start, intake);
        await intake.carry(PROJECT_STAGE, entry);
      } else if (isCovered(entry.path, hidden)) {
        if (!isCovered(parentOf(entry.path), hidden))
          intake.leaveOut(entry.path, "it is hidden, so it is never applied");
        await intake.carry(PROJECT_STAGE, entry);
      } else {
        comparison ??= await compare();
        await comparison.add(entry);
      }
    }
    if (!comparison) return [];
    const changes = comparison.finish(refused);
    const { classify } = await import("./changes/classify.ts");
    await classify(changes, comparison, start, { files, carried: intake.carried });
    comparison.contents.flush();
    return changes;
  } finally {
    comparison?.contents.abandon();
  }
}

/** Reports the writes to git's own paths that a person could expect to come home. */
function noteGitPath(entry: SoundEntry, start: Start, intake: Intake): void {
  const { path } = entry;
  if (entry.kind !== "directory" && /(^|\/)\.git\/hooks\/(?!.*\.sample$)/s.test(path)) {
    intake.leaveOut(path, "git hooks are never applied");
  } else if (!isGitPath(start, parentOf(path))) {
    const isWatched = watchedRepositories(start).some(({ workTree, commonDir }) =>
      [commonDir, `${workTree}/.git`].includes(joined(start.root, path)),
    );
    if (!isWatched && !start.base) intake.leaveOut(path, "git's own folders are never applied");
  }
}

async function exportRepositories(job: Export, generation: number): Promise<RepositoryChange[]> {
  const { start, intake } = job;
  const changes: RepositoryChange[] = [];
  for (const repository of watchedRepositories(start)) {
    const path = joined(below(repository.workTree, start.root), ".git");
    if (replacedGitFolder(start, intake.carried, repository)) {
      intake.leaveOut(path, "the repository was removed or replaced inside, so the host's stays as it is");
    } else if (wroteInGitFolder(start, intake.carried, repository, REF_FILES)) {
      if (isForeign(start, repository)) {
        intake.leaveOut(path, "the host's is not a repository of this project, so the commits are left out");
        continue;
      }
      const { exportCommits, whyUnreadable } = await import("./changes/export-commits.ts");
      const isRebasing = stoppedInRebase(start, intake.carried, repository);
      if (isRebasing) intake.leaveOut(path, UNFINISHED_REBASE);
      const pack = `export-${generation}.${changes.length}.pack`;
      const change = await exportCommits(repository, { ...job, pack, isRebasing });
      if (change) changes.push(change);
      else intake.leaveOut(path, await whyUnreadable(job.files, repository));
    }
  }
  return changes;
}

function removeOtherExports(runFolder: string, generation: number): void {
  for (const name of namesIn(changesPath(runFolder))) {
    if (name.startsWith("export-") && !name.startsWith(`export-${generation}.`)) rmSync(changesPath(runFolder, name));
  }
}
