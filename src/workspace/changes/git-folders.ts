import { isWithin } from "../../core/files.ts";
import type { Start } from "../begin.ts";
import { openRepository, REBASE_FOLDERS, type Repository } from "../git/repository.ts";
import { below, joined, looksLikeGitPath, statIfPresent } from "../paths.ts";
import type { RepositoryAtStart } from "../plan.ts";
import type { Carried } from "./change-set.ts";

/** The repositories whose commits can come home: those of the start, and one that the run makes of the project. */
export function watchedRepositories({ root, base, repositories }: Start): RepositoryAtStart[] {
  if (base || repositories.some(({ workTree }) => workTree === root)) return repositories;
  return [{ workTree: root, gitDir: `${root}/.git`, commonDir: `${root}/.git`, refs: {} }, ...repositories];
}

/** Whether the host has, in place of a repository that the run made, a `.git` that is broken or leads elsewhere. */
export function isForeign({ root, repositories }: Start, { workTree, gitDir }: Repository): boolean {
  if (repositories.some((known) => known.gitDir === gitDir) || !statIfPresent(gitDir)) return false;
  const found = openRepository(workTree, [root]);
  return found?.gitDir !== gitDir || found.commonDir !== gitDir;
}

/** Whether a path of the project is git's own, under whatever name. */
export function isGitPath({ root, repositories }: Start, path: string): boolean {
  return looksLikeGitPath(path) || repositories.some(({ commonDir }) => isWithin(joined(root, path), commonDir));
}

/** Where a carried entry lies on the host, unless it is in HOME. */
export function hostPathOf(start: Start, entry: Carried): string | undefined {
  const stage = start.stages.find(({ name }) => name === entry.tree);
  return stage && joined(stage.path, entry.path);
}

/** Whether the sandbox wrote a path that matches `name` in one of the repository's git folders. */
export function wroteInGitFolder(start: Start, carried: Carried[], repository: Repository, name: RegExp): boolean {
  return carried.some((entry) => {
    const path = entry.kind === "directory" && !entry.opaque ? undefined : hostPathOf(start, entry);
    const folders = [repository.gitDir, repository.commonDir];
    return path !== undefined && folders.some((folder) => isWithin(path, folder) && name.test(below(path, folder)));
  });
}

/** Whether the sandbox removed a repository of the host's, or put another in its place. */
export function replacedGitFolder(start: Start, carried: Carried[], repository: Repository): boolean {
  const existed = start.repositories.some(({ gitDir }) => gitDir === repository.gitDir);
  return existed && wroteInGitFolder(start, carried, repository, /^$/);
}

/** Whether the sandbox left a rebase half done. */
export function stoppedInRebase(start: Start, carried: Carried[], { gitDir }: Repository): boolean {
  const folders = REBASE_FOLDERS.map((name) => `${gitDir}/${name}`);
  return carried.some(
    (entry) => entry.kind === "file" && folders.some((folder) => isWithin(hostPathOf(start, entry) ?? "", folder)),
  );
}
