import type { Repository } from "../git/repository.ts";
import { parentOf } from "../paths.ts";
import { changesPath, FORMAT, readStored, type Stored } from "../stored.ts";
import type { Version } from "./change-set.ts";

/** One path of the host, from what it had to what it gets. */
export interface Step {
  path: string;
  from?: Version;
  to?: Version;
}

/** A ref or an index entry, from one value to another. Where one is left out, there is none. */
export interface Move {
  name: string;
  from?: string;
  to?: string;
}

export interface GitUpdate {
  repository: Repository;
  /** Set if the update creates the repository. */
  objectFormat?: "sha1" | "sha256";
  refs: Move[];
  head: Move;
  /** Values are a mode and an object id. */
  index: Move[];
}

/** One apply: what it did to the host, and which of the sandbox's versions the host has taken in by it. */
export interface Applied {
  steps: Step[];
  git: GitUpdate[];
  taken: { path: string; version?: Version }[];
  takenRefs: { gitDir: string; name: string; value?: string }[];
  /** Paths where the host had edits that the sandbox's version lacked. */
  hostAhead?: string[];
}

/** `changes/applied.json`: the applies that have not been undone, oldest first. */
export interface Ledger extends Stored {
  applies: Applied[];
}

export const LEDGER_FILE = "applied.json";

export function readLedger(runFolder: string): Ledger {
  return readStored<Ledger>(changesPath(runFolder, LEDGER_FILE)) ?? { version: FORMAT, applies: [] };
}

export function takenVersions(ledger: Ledger): Map<string, Version | undefined> {
  return new Map(ledger.applies.flatMap(({ taken }) => taken.map(({ path, version }) => [path, version] as const)));
}

export function takenRefs(ledger: Ledger, gitDir: string): Map<string, string | undefined> {
  const taken = ledger.applies.flatMap((applied) => applied.takenRefs).filter((ref) => ref.gitDir === gitDir);
  return new Map(taken.map(({ name, value }) => [name, value]));
}

/** What an apply or undo changes on the host. */
export interface Effect {
  /** Files, links and empty folders. */
  paths: string[];
  refs: (Move & { workTree: string })[];
}

export function effectOf({ steps, git }: Pick<Applied, "steps" | "git">): Effect {
  const parents = new Set(steps.map(({ path }) => parentOf(path)));
  const notable = steps.filter(({ path, from, to }) => (to ?? from)?.kind !== "directory" || !parents.has(path));
  return {
    paths: [...new Set(notable.map(({ path }) => path))].sort(),
    refs: git.flatMap(({ repository: { workTree }, refs, head }) =>
      [...refs, head].filter(({ from, to }) => from !== to).map((move) => ({ ...move, workTree })),
    ),
  };
}
