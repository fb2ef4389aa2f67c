import { existsSync, mkdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { CordonError, errorMessage } from "../../core/errors.ts";
import { tryLock, unlock } from "../../core/lock.ts";
import { pollFor } from "../../core/wait.ts";
import { readStart } from "../begin.ts";
import type { DataFile } from "../changes/data-file.ts";
import type { HostTree } from "../changes/host-tree.ts";
import { type GitUpdate, LEDGER_FILE, type Ledger, type Step } from "../changes/ledger.ts";
import { awaitOrphanedGits } from "../git/orphans.ts";
import { withRunLock } from "../lock.ts";
import { journalFolder } from "../recover.ts";
import { changesPath, FORMAT, readStored, type Stored } from "../stored.ts";
import { fullDiskRemedy } from "./full-disk.ts";
import { isUnusedRepository, moveGit, removePackDraft, reversed } from "./git-update.ts";
import { type Placement, place, prepare, takeBack } from "./placing.ts";

// A journal's extension is its phase, since a rename needs no disk space:
//   idle       The project is as it was, but for the work folder.
//   placing    The project may be half changed. It goes on to one of the next two.
//   placed     The project is wholly changed. This rename is the moment at which the transaction counts.
//   reverting  The files are back, and git's refs and index may not be.
const PHASES = ["idle", "placing", "placed", "reverting"] as const;

/** The ledger as it will be. */
const NEXT_LEDGER = `${LEDGER_FILE}.next`;
/** For the applies ahead of this one. Fifty runs can end at once. */
const LONGEST_WAIT_MS = 5 * 60_000;

interface Journal extends Stored, Placement {
  action: "apply" | "undo";
  runFolder: string;
  searchPath: string;
  git: GitUpdate[];
  startedAtMs: number;
}

export interface Transaction {
  action: Journal["action"];
  steps: Step[];
  git: GitUpdate[];
  ledger: Ledger;
  data: DataFile;
  host: HostTree;
  searchPath: string;
  /** Brings the objects that `git` needs into the host's repositories. `tag` goes into the names of drafts. */
  installObjects?: (tag: string) => void;
}

/** Runs `work` as the only apply or undo of a project. `commit` makes all of a transaction happen, or none. */
export async function withProject<T>(
  runFolder: string,
  root: string,
  work: (commit: (transaction: Transaction) => void) => Promise<T>,
): Promise<T> {
  if (!existsSync(root)) {
    throw new CordonError(`The project ${root} is gone.`, { remedy: "`cordon diff` still prints the changes." });
  }
  const stateDir = dirname(dirname(runFolder));
  const base = join(journalFolder(stateDir), String(statSync(root, { bigint: true }).ino));
  mkdirSync(dirname(base), { recursive: true, mode: 0o700 });
  if (!(await pollFor(() => tryLock(`${base}.lock`), LONGEST_WAIT_MS))) {
    throw new CordonError(`Another apply or undo is under way in ${root}.`, { remedy: "Try again when it has ended." });
  }
  // Not known before an earlier journal is settled, nor once a transaction has begun.
  let isAsItWas = false;
  try {
    await recover(base);
    isAsItWas = true;
    return await withRunLock(runFolder, () => {
      // Refuses a run that was pruned during the wait.
      readStart(runFolder);
      return work((transaction) => {
        isAsItWas = false;
        commit(base, runFolder, transaction);
      });
    });
  } catch (cause) {
    const remedy = cause instanceof FailedCommit ? undefined : fullDiskRemedy(cause, [stateDir]);
    if (!remedy) throw cause;
    throw new CordonError(`${isAsItWas ? "The project is as it was: " : ""}${errorMessage(cause)}`, { remedy, cause });
  } finally {
    unlock(`${base}.lock`);
  }
}

export async function recoverAll(folder: string, names: string[]): Promise<string[]> {
  const notes: string[] = [];
  for (const base of new Set(names.map((name) => join(folder, name.split(".")[0] ?? "")))) {
    let isLocked = false;
    try {
      isLocked = tryLock(`${base}.lock`);
      if (isLocked) notes.push(...(await recover(base)));
    } catch (error) {
      const why = `An interrupted apply cannot be settled yet, and the next command tries again: ${errorMessage(error)}`;
      notes.push(...why.split("\n"));
    } finally {
      if (isLocked) unlock(`${base}.lock`);
    }
  }
  return notes;
}

class FailedCommit extends CordonError {}

function commit(base: string, runFolder: string, transaction: Transaction): void {
  const { action, steps, git, ledger, data, host, searchPath } = transaction;
  const { root } = host;
  const startedAtMs = Date.now();
  const workFolder = join(root, `.cordon-${action}-${process.pid}-${startedAtMs}`);
  const journal: Journal = {
    version: FORMAT,
    action,
    runFolder,
    root,
    workFolder,
    searchPath,
    steps,
    git,
    startedAtMs,
  };
  try {
    data.flush();
    writeFileSync(`${base}.draft`, JSON.stringify(journal), { mode: 0o600, flush: true });
    renameSync(`${base}.draft`, `${base}.idle`);
    writeFileSync(changesPath(runFolder, NEXT_LEDGER), JSON.stringify({ version: FORMAT, applies: ledger.applies }), {
      mode: 0o600,
      flush: true,
    });
    prepare(journal, data, host);
    renameSync(`${base}.idle`, `${base}.placing`);
    transaction.installObjects?.(basename(workFolder));
    place(journal, host);
    for (const update of git) moveGit(update, journal, "all");
    renameSync(`${base}.placing`, `${base}.placed`);
  } catch (cause) {
    const known = cause instanceof CordonError ? cause : undefined;
    const remedy =
      fullDiskRemedy(cause, [root, dirname(dirname(base))]) ?? known?.remedy ?? "Remove the cause, then try again.";
    let outcome = "the project is as it was";
    try {
      settle(base);
    } catch {
      outcome = "the next command finishes putting the project back";
    }
    const message = `Cannot ${action}, and ${outcome}: ${errorMessage(cause)}`;
    throw new FailedCommit(message, { remedy, exitCode: known?.exitCode, cause });
  }
  settle(base);
}

async function recover(base: string): Promise<string[]> {
  if (["placing", "reverting"].some((phase) => existsSync(`${base}.${phase}`))) await awaitOrphanedGits();
  return settle(base);
}

/** Brings a project to one side of its journal's transaction, and removes the journal. It can be killed and run again. */
function settle(base: string): string[] {
  rmSync(`${base}.draft`, { force: true });
  let phase = PHASES.find((name) => existsSync(`${base}.${name}`));
  const journal = phase && readStored<Journal>(`${base}.${phase}`);
  if (!journal) return [];
  const { action, runFolder, root, workFolder, searchPath } = journal;
  const nextLedger = changesPath(runFolder, NEXT_LEDGER);
  const notes: string[] = [];
  if (phase === "placed" && existsSync(nextLedger)) renameSync(nextLedger, changesPath(runFolder, LEDGER_FILE));
  if (phase === "placing") {
    notes.push(...takeBack(journal));
    phase = "reverting";
    renameSync(`${base}.placing`, `${base}.reverting`);
  }
  // Before git's turn, which on a full disk needs the room.
  rmSync(workFolder, { recursive: true, force: true });
  for (const update of phase !== "idle" && existsSync(root) ? journal.git : []) {
    if (phase === "reverting") {
      removePackDraft(update, basename(workFolder));
      moveGit(reversed(update), journal, "what still fits");
    }
    if ((phase === "placed") === (action === "undo") && isUnusedRepository(update, searchPath)) {
      // Half of a repository would stop the next try.
      renameSync(update.repository.gitDir, workFolder);
      rmSync(workFolder, { recursive: true });
    }
  }
  rmSync(nextLedger, { force: true });
  rmSync(`${base}.${phase}`);
  const outcome = phase === "placed" ? "finished" : "rolled back";
  return [`An interrupted ${action} of run ${basename(runFolder)} in ${root} was ${outcome}.`, ...notes];
}
