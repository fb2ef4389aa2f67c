import { BRANCHES, type Refs, STASH_BRANCHES, shortRefName } from "../git/refs.ts";
import { parentOf } from "../paths.ts";
import {
  type Change,
  type ChangeSet,
  isFolderChange,
  isSame,
  type RepositoryChange,
  type Skipped,
} from "./change-set.ts";
import { type Ledger, type Move, takenRefs, takenVersions } from "./ledger.ts";

export interface PendingRepository extends RepositoryChange {
  moves: Move[];
}

/** What the host has not taken in yet. */
export interface Pending {
  changes: Change[];
  repositories: PendingRepository[];
  skipped: Skipped[];
}

export interface ChangeSummary {
  /** These three count files, links and empty folders, without the git-ignored ones. */
  added: number;
  modified: number;
  deleted: number;
  ignored: number;
  commits: number;
  /** Branches that were made, moved or deleted. */
  branches: string[];
  /** Stashes that were made inside. */
  stashes?: number;
  protected: string[];
  skipped: Skipped[];
}

export type Status = "added" | "modified" | "deleted";

export function pendingOf(set: ChangeSet, ledger: Ledger): Pending {
  const taken = takenVersions(ledger);
  const changes = set.changes
    .map((change) =>
      taken.has(change.path) ? { ...change, before: taken.get(change.path), baseless: undefined } : change,
    )
    .filter(({ before, after }) => !isSame(before, after));
  const repositories = set.repositories.flatMap((change) => {
    const before = withRefs(change.before, takenRefs(ledger, change.repository.gitDir));
    const moves = movesBetween(before, change.after);
    return moves.length > 0 ? [{ ...change, before, moves }] : [];
  });
  return { changes, repositories, skipped: set.skipped };
}

export function withRefs(refs: Refs, values: Iterable<readonly [string, string | undefined]>): Refs {
  const result = { ...refs };
  for (const [name, value] of values) {
    if (value === undefined) delete result[name];
    else result[name] = value;
  }
  return result;
}

export function movesBetween(before: Refs, after: Refs): Move[] {
  return Object.keys({ ...before, ...after })
    .filter((name) => before[name] !== after[name])
    .map((name) => ({ name, from: before[name], to: after[name] }));
}

export function isNewStash({ name, to }: Move): boolean {
  return name.startsWith(STASH_BRANCHES) && to !== undefined;
}

export function statusOf({ before, after }: Change): Status {
  if (before === undefined) return "added";
  return after === undefined ? "deleted" : "modified";
}

/** Without the folders that go without saying, because something in them is listed. */
export function notable(changes: readonly Change[]): Change[] {
  const parents = new Set(changes.map(({ path }) => parentOf(path)));
  return changes.filter((change) => !isFolderChange(change) || !parents.has(change.path));
}

export function summarise({ changes, repositories, skipped }: Pending): ChangeSummary {
  const all = notable(changes);
  const shown = all.filter((change) => !change.ignored);
  const count = (status: Status): number => shown.filter((change) => statusOf(change) === status).length;
  const names = repositories.flatMap(({ moves }) => moves.map(({ name }) => name));
  return {
    added: count("added"),
    modified: count("modified"),
    deleted: count("deleted"),
    ignored: all.length - shown.length,
    commits: repositories.reduce((sum, { commits }) => sum + commits, 0),
    branches: names.filter((name) => name.startsWith(BRANCHES) && !name.startsWith(STASH_BRANCHES)).map(shortRefName),
    stashes: repositories.flatMap(({ moves }) => moves).filter(isNewStash).length,
    protected: shown.filter((change) => change.protected).map(({ path }) => path),
    skipped,
  };
}
