import { mkdirSync, mkdtempSync, readFileSync, rmSync, type Stats, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { draftOf } from "../../core/files.ts";
import { pathToBytes } from "../../core/path-bytes.ts";
import { Cache } from "../cache.ts";
import type { Repository } from "../git/repository.ts";
import { isCovered, namesIn, statIfPresent } from "../paths.ts";

const MOST_PATHS_TO_SEARCH_FOR = 32;

/** An index in which the tracked ones among `masked` are marked skip-worktree, or undefined if none is tracked. */
export async function indexStandIn(
  repository: Repository,
  masked: string[],
  stateDir: string,
  searchPath: string,
): Promise<Buffer | undefined> {
  const indexPath = join(repository.gitDir, "index");
  const stats = masked.length > 0 ? statIfPresent(indexPath) : undefined;
  if (!stats?.isFile()) return undefined;
  const cache = new Cache<string>(stateDir, "index", indexPath, [stats.ino, stats.ctimeMs, stats.size, masked]);
  const cached = cache.read();
  if (cached !== undefined) return cached === "" ? undefined : Buffer.from(cached, "base64");
  const index = readFileSync(indexPath);
  const standIn = mayTrack(repository, index, masked)
    ? await markSkipped(repository, { index, stats }, masked, stateDir, searchPath)
    : undefined;
  cache.write(standIn?.toString("base64") ?? "");
  return standIn;
}

/** Index versions 2 and 3 spell each path out, so a search can rule one out without starting git. */
function mayTrack({ gitDir }: Repository, index: Buffer, paths: string[]): boolean {
  if (index.length < 12) return false;
  if (index.readUInt32BE(4) > 3 || paths.length > MOST_PATHS_TO_SEARCH_FOR) return true;
  if (namesIn(gitDir).some((name) => name.startsWith("sharedindex."))) return true;
  return paths.some((path) => index.includes(pathToBytes(`${path}\0`)) || index.includes(pathToBytes(`${path}/`)));
}

async function markSkipped(
  repository: Repository,
  { index, stats }: { index: Buffer; stats: Stats },
  masked: string[],
  stateDir: string,
  searchPath: string,
): Promise<Buffer | undefined> {
  const git = new (await import("../git/host-git.ts")).HostGit(searchPath, repository);
  const maskedSet = new Set(masked);
  // An entry in the middle of a merge cannot be marked.
  const tracked = git
    .fields(["ls-files", "-z", "--stage"])
    .flatMap((entry) => /^\d+ \w+ 0\t(.*)$/s.exec(entry)?.[1] ?? [])
    .filter((path) => isCovered(path, maskedSet));
  if (tracked.length === 0) return undefined;
  mkdirSync(join(stateDir, "cache"), { recursive: true, mode: 0o700 });
  const scratch = mkdtempSync(draftOf(join(stateDir, "cache", "index")));
  try {
    const copy = join(scratch, "index");
    writeFileSync(copy, index);
    // Git tells by the index's own time which entries it cannot trust.
    utimesSync(copy, stats.atime, stats.mtime);
    const entries = tracked.map((path) => ({ path }));
    git.updateIndex(["--skip-worktree", "--stdin"], entries, { GIT_INDEX_FILE: copy });
    return readFileSync(copy);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
