import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { isWithin } from "../../core/files.ts";
import { readRegularFile, realPathIfPresent, statIfPresent } from "../paths.ts";
import { configValue, readConfig } from "./config.ts";

/** A git folder has one of these while a rebase is under way. */
export const REBASE_FOLDERS = ["rebase-merge", "rebase-apply"];

/** All three are absolute, with no symbolic link in them. */
export interface Repository {
  workTree: string;
  /** Holds HEAD and the index. */
  gitDir: string;
  /** Holds objects, refs and configuration. It differs from `gitDir` in a linked worktree. */
  commonDir: string;
}

/**
 * The repository of a work tree. `.git` and `commondir` can name any folder, so one outside `trusted`
 * counts only if it names this work tree in turn, which a project cannot arrange from within.
 */
export function openRepository(workTree: string, trusted: readonly string[]): Repository | undefined {
  const dotGit = join(workTree, ".git");
  const link = readRegularFile(dotGit);
  const gitDir = link === undefined ? realPathIfPresent(dotGit) : follow(workTree, /^gitdir: (.*)/s.exec(link)?.[1]);
  if (gitDir === undefined || !statIfPresent(join(gitDir, "HEAD"))) return undefined;
  const common = readRegularFile(join(gitDir, "commondir"));
  const commonDir = common === undefined ? gitDir : follow(gitDir, common);
  if (commonDir === undefined || !isGitFolder(commonDir)) return undefined;
  const repository = { workTree, gitDir, commonDir };
  const isTrusted = (folder: string): boolean => trusted.some((root) => isWithin(folder, root));
  return (isTrusted(gitDir) && isTrusted(commonDir)) || pointsBack(repository) ? repository : undefined;
}

/** Object stores of other repositories that this one says it borrows from, and those that they borrow from. */
export function listAlternates(commonDir: string): string[] {
  const stores = new Set([join(commonDir, "objects")]);
  for (const store of stores) {
    for (const line of readRegularFile(join(store, "info/alternates"))?.split("\n") ?? []) {
      const found = line.startsWith("#") ? undefined : follow(store, line);
      if (found && basename(found) === "objects" && isGitFolder(dirname(found))) stores.add(found);
    }
  }
  return [...stores].slice(1);
}

function isGitFolder(folder: string): boolean {
  return ["HEAD", "objects", "refs"].every((name) => existsSync(join(folder, name)));
}

function follow(folder: string, target: string | undefined): string | undefined {
  const path = target?.replace(/[\r\n]+$/, "");
  return path ? realPathIfPresent(resolve(folder, path)) : undefined;
}

function pointsBack({ workTree, gitDir, commonDir }: Repository): boolean {
  if (isWithin(gitDir, workTree) || isWithin(workTree, gitDir)) return false;
  if (gitDir !== commonDir) {
    const dotGit = readRegularFile(join(gitDir, "gitdir"));
    return dirname(gitDir) === join(commonDir, "worktrees") && follow(gitDir, dotGit && dirname(dotGit)) === workTree;
  }
  const config = ["config", "config.worktree"].flatMap((name) => readConfig(join(gitDir, name)));
  return follow(gitDir, configValue(config, "core.worktree")) === workTree;
}
