import type { Refs } from "../git/refs.ts";
import type { Repository } from "../git/repository.ts";
import { PROJECT_STAGE } from "../plan.ts";
import { changesPath, FORMAT, readStored, type Stored } from "../stored.ts";

/** A stretch of a data file. */
export interface Extent {
  offset: number;
  size: number;
}

export type FileVersion = { kind: "file"; mode: number; hash: string } & Extent;

/** What is at a path. Where one is left out, nothing is there. */
export type Version = FileVersion | { kind: "symlink"; target: string } | { kind: "directory"; mode: number };

export interface Change {
  path: string;
  before?: Version;
  after?: Version;
  mtimeMs?: number;
  ignored?: true;
  protected?: true;
  /** The host changed this path during the run and git has no base, so `before` is only what the host had later. */
  baseless?: true;
  /** Set if the file could not take in the host's edits when its run was continued: the commit that it dates from. */
  baseCommit?: string;
  /** What earlier runs of the chain had here, oldest first. The host may have applied one of them since. */
  inherited?: (Version | null)[];
}

export interface Skipped {
  path: string;
  reason: string;
}

/** Something that never comes home, but that a continuing run needs: HOME and git's folders. */
export type Carried = { tree: string; path: string } & (
  | { kind: "directory"; mode: number; opaque: boolean }
  | ({ kind: "file"; mode: number; mtimeMs: number } & Extent)
  | { kind: "symlink"; target: string }
  | { kind: "deleted" }
);

/** A large folder in HOME, or a git-ignored one in the project. */
export interface PutOff {
  tree: string;
  path: string;
  /** Of the project's folder on the host when the run ended, if it had one. */
  inode?: number;
}

export interface RepositoryChange {
  repository: Repository;
  before: Refs;
  after: Refs;
  commits: number;
  /** The name of a pack with the objects that `after` needs. */
  pack?: string;
}

/** `changes/index.json`. It also lists written paths that equal their originals, so that those are kept. */
export interface ChangeSet extends Stored {
  /** Counts exports. The carried files and the packs of each one have it in their names. */
  generation: number;
  changes: Change[];
  repositories: RepositoryChange[];
  skipped: Skipped[];
  carried: Carried[];
  /** Host paths that appeared in a folder after an earlier run of the chain had removed it. */
  unseen: string[];
  /** Set from a run's end until these are stored too. The sandbox's raw writes have them meanwhile. */
  putOff?: PutOff[];
}

export const INDEX_FILE = "index.json";
/** The contents of `Change`s. It is only appended to, so a reader needs no lock. */
export const DATA_FILE = "data";

export function putOffInProject({ putOff = [] }: ChangeSet): PutOff[] {
  return putOff.filter(({ tree }) => tree === PROJECT_STAGE);
}

export function carriedFile(generation: number): string {
  return `export-${generation}.carried`;
}

export function emptyChangeSet(): ChangeSet {
  return { version: FORMAT, generation: 0, changes: [], repositories: [], skipped: [], carried: [], unseen: [] };
}

export function readChangeSet(runFolder: string): ChangeSet | undefined {
  return readStored<ChangeSet>(changesPath(runFolder, INDEX_FILE), isWhole);
}

/** Its outline only, since this reads every change. What a sandbox had a say in was checked before it was stored. */
function isWhole({ changes, repositories, skipped, carried, unseen }: ChangeSet): boolean {
  const isVersion = (version: Version | undefined): boolean =>
    version === undefined ||
    version?.kind === "directory" ||
    (version?.kind === "symlink" && typeof version.target === "string") ||
    (version?.kind === "file" && typeof version.hash === "string" && typeof version.mode === "number");
  return (
    [changes, repositories, skipped, carried, unseen].every(Array.isArray) &&
    changes.every((one) => typeof one?.path === "string" && isVersion(one.before) && isVersion(one.after)) &&
    repositories.every((one) => one?.repository?.gitDir && one.before && one.after)
  );
}

/** Equal for versions that count as the same. The mode of a folder does not count. */
export function versionId(version: Version | null | undefined): string {
  if (version?.kind === "file") return `file ${version.mode & 0o777} ${version.hash}`;
  return version?.kind === "symlink" ? `symlink ${version.target}` : (version?.kind ?? "nothing");
}

export function isSame(a: Version | null | undefined, b: Version | undefined): boolean {
  return a?.kind === b?.kind && versionId(a) === versionId(b);
}

export function isFolderChange({ before, after }: Change): boolean {
  return (!before || before.kind === "directory") && (!after || after.kind === "directory");
}

/** Each version that a path has had in its chain of runs, oldest first. */
export function historyOf({ inherited = [], after }: Change): (Version | null)[] {
  return inherited.length > 0 && isSame(inherited.at(-1), after) ? inherited : [...inherited, after ?? null];
}
