import { rmSync, truncateSync } from "node:fs";
import { writeWhole } from "../core/files.ts";
import { HOME_TREE, type StagedFiles } from "../core/tree.ts";
import { readStart } from "./begin.ts";
import {
  type ChangeSet,
  carriedFile,
  DATA_FILE,
  emptyChangeSet,
  INDEX_FILE,
  type PutOff,
  type RepositoryChange,
  readChangeSet,
} from "./changes/change-set.ts";
import { DataFile } from "./changes/data-file.ts";
import { type Export, exportProject } from "./changes/export-project.ts";
import {
  isForeign,
  replacedGitFolder,
  stoppedInRebase,
  watchedRepositories,
  wroteInGitFolder,
} from "./changes/git-folders.ts";
import { Intake } from "./changes/intake.ts";
import { readLedger } from "./changes/ledger.ts";
import { type ChangeSummary, pendingOf, summarise } from "./changes/pending.ts";
import { withRunLock } from "./lock.ts";
import { below, joined, namesIn, statIfPresent } from "./paths.ts";
import { PROJECT_STAGE } from "./plan.ts";
import { changesPath } from "./stored.ts";

export type { ChangeSummary };

const REF_FILES = /^(HEAD|packed-refs|refs|refs\/stash|refs\/(heads|tags)(\/.*)?|reftable\/.*)$/s;
const INDEX_BYTES_OF_MANY = 100_000;
const UNFINISHED_REBASE =
  "a rebase is unfinished inside, so HEAD stays and the files are half rebased; finish it with cordon run --continue";

/** Where package managers and compilers put their thousands of files. */
const BULK_FOLDERS = "node_modules .venv venv .tox target build dist .next .gradle .pnpm-store vendor".split(" ");

export interface Exported {
  summary: ChangeSummary;
  /** What the next export is to store, and all that it will. */
  putOff: PutOff[];
}

/** Stores what the sandbox has changed so far, and sums up the part that is not applied. */
export async function exportChanges(runFolder: string, files: StagedFiles): Promise<ChangeSummary> {
  return (await exportUnderLock(runFolder, files, false)).summary;
}

/** For a sandbox whose processes have all ended: the same, but for large folders that `apply` would leave out. */
export function exportAllButBulk(runFolder: string, files: StagedFiles): Promise<Exported> {
  return exportUnderLock(runFolder, files, true);
}

async function exportUnderLock(runFolder: string, files: StagedFiles, putsOff: boolean): Promise<Exported> {
  const start = readStart(runFolder);
  return withRunLock(runFolder, async () => {
    const previous = readChangeSet(runFolder) ?? emptyChangeSet();
    const given = { runFolder, files, start, previous, ledger: readLedger(runFolder) };
    let set: ChangeSet | undefined;
    if (previous.putOff) set = await store(given, previous.generation, (await import("./changes/bulk.ts")).readBulk);
    else if (putsOff) set = await store(given, previous.generation + 1, readAllButBulk);
    set ??= await store(given, previous.generation + 1, readAll);
    return { summary: summarise(pendingOf(set, given.ledger)), putOff: set.putOff ?? [] };
  });
}

/** Saves the change set that `read` returns, if any. */
async function store<Result extends ChangeSet | undefined>(
  given: Omit<Export, "intake">,
  generation: number,
  read: (job: Export, generation: number) => Promise<Result>,
): Promise<Result> {
  const { runFolder, previous } = given;
  const paths = [carriedFile(generation), DATA_FILE].map((name) => changesPath(runFolder, name));
  const sizesBefore = paths.map((path) => statIfPresent(path)?.size ?? 0);
  const data = new DataFile(changesPath(runFolder, carriedFile(generation)), { gathers: true });
  let isStored = false;
  try {
    const set = await read({ ...given, intake: new Intake(data) }, generation);
    data.close();
    if (set) writeWhole(changesPath(runFolder, INDEX_FILE), JSON.stringify(set));
    isStored = set !== undefined;
    return set;
  } finally {
    data.abandon();
    removeOtherExports(runFolder, isStored ? generation : previous.generation);
    // What a failed export has stored would keep a full disk full.
    if (!isStored) paths.forEach((path, index) => void (statIfPresent(path) && truncateSync(path, sizesBefore[index])));
  }
}

async function readAll(job: Export, generation: number, putsOff: boolean = false): Promise<ChangeSet> {
  const { files, start, previous, intake } = job;
  // Asked for now, so that the sandbox gets going on it while the others are read.
  const project = start.stages.some(({ writable }) => writable)
    ? files.exportTree(PROJECT_STAGE, putsOff ? BULK_FOLDERS : [])
    : undefined;
  for (const { name, writable } of start.stages) {
    if (writable && name !== PROJECT_STAGE) await intake.carryAll(name, files.exportTree(name));
  }
  await intake.carryAll(HOME_TREE, files.exportTree(HOME_TREE, putsOff ? ["*"] : []));
  const changes = project ? await exportProject(job, project) : [];
  const repositories = await exportRepositories(job, generation);
  return { ...previous, generation, changes, repositories, skipped: intake.skipped, carried: intake.carried };
}

async function readAllButBulk(job: Export, generation: number): Promise<ChangeSet | undefined> {
  const set = await readAll(job, generation, true);
  return job.intake.putOff.length === 0 ? set : (await import("./changes/bulk.ts")).awaitingBulk(set, job);
}

/** Whether the latest export had more than about 500. */
export function holdsManyPaths(runFolder: string): boolean {
  return (statIfPresent(changesPath(runFolder, INDEX_FILE))?.size ?? 0) > INDEX_BYTES_OF_MANY;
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
