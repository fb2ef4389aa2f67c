import { constants, copyFileSync, existsSync, lchownSync, mkdirSync, renameSync, rmSync, statSync } from "node:fs";
import { CordonError } from "../../core/errors.ts";
import type { GitUpdate, Move } from "../changes/ledger.ts";
import { readConfig } from "../git/config.ts";
import { HostGit } from "../git/host-git.ts";
import { BRANCHES, currentRefs } from "../git/refs.ts";
import type { Repository } from "../git/repository.ts";
import { namesIn, onDisk, statIfPresent } from "../paths.ts";

const REFLOG = ["-m", "cordon"];

export function reversed(update: GitUpdate): GitUpdate {
  const back = ({ name, from, to }: Move): Move => ({ name, from: to, to: from });
  return { ...update, refs: update.refs.map(back), head: back(update.head), index: update.index.map(back) };
}

/** The mode and object id of each path in the index. A path in the middle of a merge has neither. */
export function currentIndex(git: HostGit): Map<string, string> {
  return new Map(
    git.fields(["ls-files", "-z", "--stage"]).map((line) => {
      const entry = line.slice(0, line.indexOf("\t"));
      return [line.slice(entry.length + 1), entry.endsWith(" 0") ? entry.slice(0, -2) : "unmerged"];
    }),
  );
}

/** Makes the repository if it is new, and copies in the packs of `packFolder`. No ref leads to them yet. */
export function installObjects(update: GitUpdate, packFolder: string, searchPath: string, tag: string): void {
  const { repository, objectFormat } = update;
  const since = Date.now();
  if (objectFormat) new HostGit(searchPath, repository).write(["init", "-q", `--object-format=${objectFormat}`]);
  const folder = `${repository.commonDir}/objects/pack`;
  const draft = packDraft(update, tag);
  try {
    mkdirSync(folder, { recursive: true });
    // Git finds a pack by its `.idx`, so that comes last.
    for (const name of namesIn(packFolder).sort().reverse()) {
      if (existsSync(`${folder}/${name}`)) continue;
      copyFileSync(`${packFolder}/${name}`, draft, constants.COPYFILE_FICLONE);
      renameSync(draft, `${folder}/${name}`);
    }
  } finally {
    removePackDraft(update, tag);
    handOver(repository, since);
  }
}

export function removePackDraft(update: GitUpdate, tag: string): void {
  rmSync(packDraft(update, tag), { force: true });
}

function packDraft({ repository }: GitUpdate, tag: string): string {
  return `${repository.commonDir}/objects/pack/tmp_pack${tag}`;
}

/** Moves the index, the refs and HEAD. An index entry that has changed since is always left alone. */
export function moveGit(
  update: GitUpdate,
  { searchPath, startedAtMs }: { searchPath: string; startedAtMs: number },
  extent: "all" | "what still fits",
): void {
  const { repository, head } = update;
  const isRepository = existsSync(`${repository.gitDir}/HEAD`) && existsSync(`${repository.commonDir}/objects`);
  if (extent !== "all" && !isRepository) return;
  const git = new HostGit(searchPath, repository);
  try {
    const now = currentRefs(git);
    const refs = update.refs.filter(({ name, from }) => now[name] === from);
    const headFits = head.from === undefined || now.HEAD === head.from;
    if (extent === "all" && (refs.length < update.refs.length || !headFits)) {
      throw new CordonError("A branch moved while it was being updated.", { remedy: "Try again.", exitCode: 1 });
    }
    moveIndex(git, update.index);
    // One transaction cannot delete `a` and create `a/b`.
    updateRefs(
      git,
      refs.flatMap(({ name, from, to }) => (to ? [] : [`delete ${name} ${from}`])),
    );
    updateRefs(
      git,
      refs.flatMap(({ name, from, to }) => (to ? [`update ${name} ${to} ${from ?? zeroId(to)}`] : [])),
    );
    if (!headFits || head.to === undefined || head.to === now.HEAD) return;
    if (head.to.startsWith(BRANCHES)) git.write(["symbolic-ref", ...REFLOG, "HEAD", head.to]);
    else updateRefs(git, [`update HEAD ${head.to}`]);
  } finally {
    handOver(repository, startedAtMs);
  }
}

/** Whether an apply made this repository, and the person has put nothing of their own in it. */
export function isUnusedRepository({ repository, objectFormat }: GitUpdate, searchPath: string): boolean {
  const { gitDir } = repository;
  if (!objectFormat || !existsSync(gitDir)) return false;
  const git = new HostGit(searchPath, repository);
  const listings = [git.attempt(["for-each-ref"]), git.attempt(["ls-files"])];
  const isUsed =
    listings.some(Boolean) ||
    // What git cannot read may hold anything, unless it has no object yet, as after a `git init` that was cut short.
    (listings.includes(undefined) && hasObjects(gitDir)) ||
    readConfig(`${gitDir}/config`).some(({ name }) => !/^(core|extensions)\./.test(name)) ||
    namesIn(`${gitDir}/hooks`).some((name) => !name.endsWith(".sample"));
  return !isUsed;
}

function hasObjects(gitDir: string): boolean {
  return namesIn(`${gitDir}/objects`).some((name) => namesIn(`${gitDir}/objects/${name}`).length > 0);
}

function moveIndex(git: HostGit, moves: Move[]): void {
  if (moves.length === 0) return;
  const index = currentIndex(git);
  const entries = moves
    .filter(({ name, from }) => index.get(name) === from)
    .map(({ name, from, to }) => ({ path: name, info: to ?? `0 ${zeroId(from?.split(" ")[1] ?? "")}` }));
  if (entries.length > 0) git.updateIndex(["--index-info"], entries);
}

function updateRefs(git: HostGit, commands: string[]): void {
  if (commands.length === 0) return;
  git.write(["update-ref", ...REFLOG, "--no-deref", "--stdin"], { input: `${commands.join("\n")}\n` });
}

function zeroId(like: string): string {
  return "0".repeat(like.length);
}

/** As root, gives what git has just written to the work tree's owner, who could not commit otherwise. */
function handOver({ workTree, commonDir }: Repository, sinceMs: number): void {
  const { uid, gid } = statSync(workTree);
  if (process.geteuid?.() !== 0 || uid === 0) return;
  const visit = (path: string): void => {
    const stats = statIfPresent(onDisk(path));
    if (stats?.uid === 0 && stats.ctimeMs > sinceMs - 2000) lchownSync(onDisk(path), uid, gid);
    if (!stats?.isDirectory() || /\/objects\/[0-9a-f]{2}$/.test(path)) return;
    for (const name of namesIn(path)) visit(`${path}/${name}`);
  };
  visit(commonDir);
}
