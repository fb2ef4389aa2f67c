import { existsSync, mkdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { CordonError, errorCode, errorMessage } from "../../core/errors.ts";
import { tryLock, unlock } from "../../core/lock.ts";
import type { DataFile } from "../changes/data-file.ts";
import type { HostTree } from "../changes/host-tree.ts";
import { type GitUpdate, LEDGER_FILE, type Ledger, type Step } from "../changes/ledger.ts";
import { withRunLock } from "../lock.ts";
import { journalFolder } from "../recover.ts";
import { changesPath, FORMAT, readStored, type Stored } from "../stored.ts";
import { moveGit, removeIfUnused, reversed } from "./git-update.ts";
import { type Placement, place, prepare, takeBack } from "./placing.ts";

// A journal's extension is its phase, since a rename needs no disk space. As `.idle`, the project is
// whole and only the work folder is left to remove. As `.placing`, the project may be half changed.

/** The ledger as it will be. Renaming it into place is the moment at which the transaction counts. */
const NEXT_LEDGER = `${LEDGER_FILE}.next`;

interface Journal extends Stored, Placement {
  action: "apply" | "undo";
  runFolder: string;
  searchPath: string;
  git: GitUpdate[];
}

export interface Transaction {
  action: Journal["action"];
  steps: Step[];
  git: GitUpdate[];
  ledger: Ledger;
  data: DataFile;
  host: HostTree;
  searchPath: string;
  /** Brings the objects that `git` needs into the host's repositories. */
  installObjects?: () => void;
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
  const folder = journalFolder(dirname(dirname(runFolder)));
  const base = join(folder, String(statSync(root, { bigint: true }).ino));
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  if (!tryLock(`${base}.lock`)) {
    throw new CordonError(`Another apply or undo is under way in ${root}.`, { remedy: "Try again when it has ended." });
  }
  try {
    settle(base);
    return await withRunLock(runFolder, () => work((transaction) => commit(base, runFolder, transaction)));
  } finally {
    unlock(`${base}.lock`);
  }
}

export function recoverAll(folder: string, names: string[]): string[] {
  return [...new Set(names.map((name) => join(folder, name.split(".")[0] ?? "")))].flatMap((base) => {
    if (!tryLock(`${base}.lock`)) return [];
    try {
      return settle(base);
    } catch (error) {
      return [`An interrupted apply cannot be settled yet, and the next command tries again: ${errorMessage(error)}`];
    } finally {
      unlock(`${base}.lock`);
    }
  });
}

function commit(base: string, runFolder: string, transaction: Transaction): void {
  const { action, steps, git, ledger, data, host, searchPath } = transaction;
  const workFolder = join(host.root, `.cordon-${action}-${process.pid}-${Date.now()}`);
  const journal: Journal = { version: FORMAT, action, runFolder, root: host.root, workFolder, searchPath, steps, git };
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
    transaction.installObjects?.();
    place(journal, host);
    for (const update of git) moveGit(update, searchPath, "all");
    renameSync(changesPath(runFolder, NEXT_LEDGER), changesPath(runFolder, LEDGER_FILE));
  } catch (cause) {
    settle(base);
    const isFull = errorCode(cause) === "ENOSPC" || errorCode(cause) === "EDQUOT";
    const known = cause instanceof CordonError ? cause : undefined;
    throw new CordonError(`Cannot ${action}, and the project is as it was: ${errorMessage(cause)}`, {
      remedy: isFull ? "Free some disk space, then try again." : (known?.remedy ?? "Remove the cause, then try again."),
      exitCode: known?.exitCode,
      cause,
    });
  }
  settle(base);
}

/** Brings a project to one side of its journal's transaction, and removes the journal. */
function settle(base: string): string[] {
  rmSync(`${base}.draft`, { force: true });
  const placing = readStored<Journal>(`${base}.placing`);
  const journal = placing ?? readStored<Journal>(`${base}.idle`);
  if (!journal) return [];
  const { action, runFolder, root, searchPath, git } = journal;
  const nextLedger = changesPath(runFolder, NEXT_LEDGER);
  const isUnfinished = existsSync(nextLedger);
  const notes = placing && isUnfinished ? takeBack(journal) : [];
  if (placing) {
    for (const update of existsSync(root) ? git : []) {
      if (isUnfinished) moveGit(reversed(update), searchPath, "what still fits");
      if (isUnfinished === (action === "apply")) removeIfUnused(update, searchPath);
    }
    renameSync(`${base}.placing`, `${base}.idle`);
  }
  rmSync(journal.workFolder, { recursive: true, force: true });
  rmSync(nextLedger, { force: true });
  rmSync(`${base}.idle`);
  const outcome = isUnfinished ? "rolled back" : "finished";
  return [`An interrupted ${action} of run ${basename(runFolder)} in ${root} was ${outcome}.`, ...notes];
}
