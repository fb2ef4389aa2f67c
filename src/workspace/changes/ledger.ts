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

/** Which of a run's versions the host has taken in by one apply. */
export interface Taking {
  atMs?: number;
  taken: { path: string; version?: Version }[];
  takenRefs: { gitDir: string; name: string; value?: string }[];
}

/** An apply of another run in the same chain, as far as it carried this run's work. */
export interface RelatedApply extends Taking {
  run: string;
  /** Its place among that run's applies. */
  index: number;
  /** Whether that run continues this one. */
  isLater: boolean;
}

/** One apply of the run itself, with what it did to the host. */
export interface Applied extends Taking {
  steps: Step[];
  git: GitUpdate[];
  /** Paths where the host had edits that the sandbox's version lacked. */
  hostAhead?: string[];
}

/** `changes/applied.json`: the applies that have not been undone, oldest first. */
export interface Ledger extends Stored {
  applies: Applied[];
  /** Stored apart, in `changes/related.json`, since other runs write it. */
  related: RelatedApply[];
}

export const LEDGER_FILE = "applied.json";
export const RELATED_FILE = "related.json";

export function readLedger(runFolder: string): Ledger {
  const applies = readStored<Ledger>(changesPath(runFolder, LEDGER_FILE))?.applies ?? [];
  return { version: FORMAT, applies, related: readRelated(runFolder) };
}

export function readRelated(runFolder: string): RelatedApply[] {
  return readStored<Ledger>(changesPath(runFolder, RELATED_FILE))?.related ?? [];
}

function takings({ applies, related }: Ledger): Taking[] {
  return [...applies, ...related].sort((a, b) => (a.atMs ?? 0) - (b.atMs ?? 0));
}

export function takenVersions(ledger: Ledger): Map<string, Version | undefined> {
  return new Map(takings(ledger).flatMap(({ taken }) => taken.map(({ path, version }) => [path, version] as const)));
}

export function takenRefs(ledger: Ledger, gitDir: string): Map<string, string | undefined> {
  const taken = takings(ledger)
    .flatMap((applied) => applied.takenRefs)
    .filter((ref) => ref.gitDir === gitDir);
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
