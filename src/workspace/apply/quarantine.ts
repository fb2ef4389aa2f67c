import { closeSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { CordonError, errorMessage } from "../../core/errors.ts";
import type { GitUpdate } from "../changes/ledger.ts";
import type { PendingRepository } from "../changes/pending.ts";
import { HostGit, quotedForGit } from "../git/host-git.ts";
import { OBJECT_ID } from "../git/refs.ts";
import { statIfPresent } from "../paths.ts";
import { fullDiskRemedy } from "./full-disk.ts";

export const DIFF_TREE = ["diff-tree", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none"];

/** A repository's new objects, checked and held apart from the host's until the apply is decided. */
export interface Quarantine {
  /** Sees the host's repository and the new objects. */
  git: HostGit;
  packFolder: string;
  /** Set if the host has no repository yet. */
  objectFormat: GitUpdate["objectFormat"];
  /** The new commits, that no ref of the host leads to. */
  commits: string[];
}

export function quarantine(
  { repository, moves }: PendingRepository,
  pack: string | undefined,
  scratch: string,
  searchPath: string,
): Quarantine {
  const objects = `${scratch}/objects`;
  for (const folder of ["pack", "info"]) mkdirSync(`${objects}/${folder}`, { recursive: true });
  const tips = moves.flatMap(({ to }) => (to && OBJECT_ID.test(to) ? [to] : []));
  const isNew = !statIfPresent(repository.gitDir);
  const objectFormat = isNew ? (tips[0]?.length === 64 ? "sha256" : "sha1") : undefined;
  const git = isNew
    ? new HostGit(searchPath, undefined, { GIT_DIR: scratch })
    : new HostGit(searchPath, repository, { GIT_OBJECT_DIRECTORY: objects });
  if (isNew) git.bytes(["init", "-q", "--bare", `--object-format=${objectFormat}`]);
  else writeFileSync(`${objects}/info/alternates`, `${quotedForGit(`${repository.commonDir}/objects`)}\n`);
  try {
    if (pack) indexPack(git, pack);
    const input = tips.map((tip) => `${tip}\n`).join("");
    git.bytes(["rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"], { input });
    const commits = git.text(["rev-list", "--stdin", "--not", "--all"], { input }).split("\n").filter(Boolean);
    return { git, packFolder: `${objects}/pack`, objectFormat, commits };
  } catch (cause) {
    if (fullDiskRemedy(cause, [scratch])) throw cause;
    throw new CordonError(`Nothing was applied, because git refuses the sandbox's commits: ${errorMessage(cause)}`, {
      remedy: "Apply only the files with --no-commits.",
      cause,
    });
  }
}

/**
 * Each path that a new commit or the update changes, and whether it is ever a link or a submodule, which other
 * paths lead through. A reset or a merge can bring back an old version that no new commit changes.
 */
export function touchedPaths({ git, commits }: Quarantine, { refs, index }: GitUpdate): Map<string, boolean> {
  const touched = new Map<string, boolean>();
  const touch = (path: string, modes: string): void => {
    touched.set(path, touched.get(path) === true || /\b1[26]0000 /.test(modes));
  };
  const compare = (args: string[], input?: string): void => {
    const fields = git.fields([...DIFF_TREE, ...args], { input });
    for (let at = 0; at + 1 < fields.length; at += 2) touch(fields[at + 1] ?? "", fields[at] ?? "");
  };
  compare(["--stdin", "-c", "--root", "--no-commit-id"], commits.map((commit) => `${commit}\n`).join(""));
  for (const { from, to } of refs.filter((move) => move.from && move.to)) {
    // A tag can name a blob, which has no paths.
    const trees = [from, to].flatMap((id) => git.attempt(["rev-parse", "--verify", "-q", `${id}^{tree}`]) ?? []);
    if (trees.length === 2) compare(trees);
  }
  for (const { name, from, to } of index) touch(name, `${from} ${to}`);
  return touched;
}

function indexPack(git: HostGit, pack: string): void {
  const input = openSync(pack, "r");
  try {
    git.bytes(["index-pack", "--strict", "--stdin"], { input });
  } finally {
    closeSync(input);
  }
}
