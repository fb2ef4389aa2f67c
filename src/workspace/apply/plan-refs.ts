import { existsSync } from "node:fs";
import { listed } from "../../core/text.ts";
import type { GitUpdate, Move } from "../changes/ledger.ts";
import { isNewStash, type PendingRepository, withRefs } from "../changes/pending.ts";
import type { HostGit } from "../git/host-git.ts";
import { BRANCHES, currentRefs, headCommit, type Refs, shortRefName } from "../git/refs.ts";
import { REBASE_FOLDERS } from "../git/repository.ts";
import { namesIn, readRegularFile } from "../paths.ts";
import { currentIndex } from "./git-update.ts";
import { DIFF_TREE, type Quarantine } from "./quarantine.ts";

const OPERATIONS_UNDER_WAY = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", ...REBASE_FOLDERS];

export interface RefContext {
  runId: string;
  /** The commits that the sandbox knew the host to have checked out. */
  knownHeads: (string | undefined)[];
  /** Whether the host's file at this path of the work tree holds this blob; or is absent, if none is given. */
  workTreeHolds(path: string, blobId: string | undefined): boolean;
  /** The files in which `tip` takes back what the host has committed. */
  reverted(hostCommit: string | undefined, tip: string | undefined): string[];
  note(text: string): void;
}

/** Decides how a host repository takes the sandbox's refs without losing anything of its own. */
export function planRefs(pending: PendingRepository, held: Quarantine, context: RefContext): GitUpdate {
  const { git, objectFormat } = held;
  const { repository, before, after } = pending;
  const host = objectFormat ? {} : currentRefs(git);
  const isBusy = OPERATIONS_UNDER_WAY.some((name) => existsSync(`${repository.gitDir}/${name}`));
  const checkedOut = branchesCheckedOut(git).filter((name) => isBusy || name !== host.HEAD);
  const pinned = new Set([...checkedOut, ...branchesBeingRebased(repository.commonDir)]);
  const isAncestor = (older?: string, newer?: string): boolean =>
    !!older && !!newer && git.attempt(["merge-base", "--is-ancestor", older, newer]) !== undefined;

  const refs: Move[] = [];
  const diverted = new Set<string>();
  const divert = (move: Move, why: string): void => {
    diverted.add(move.name);
    const aside = move.to === undefined ? undefined : asideMove(move, host, context.runId);
    if (aside) refs.push(aside);
    const outcome = aside ? `the sandbox's is at ${shortRefName(aside.name)}` : "it was not deleted";
    context.note(`${shortRefName(move.name)} ${why}, so ${outcome}.`);
  };
  const whyReverting = (tip: string | undefined): string | undefined => {
    const paths = context.reverted(headCommit(host), tip);
    return paths.length > 0 ? `would take back what you committed to ${listed(paths)}` : undefined;
  };
  for (const move of pending.moves.filter(({ name, to }) => name !== "HEAD" && host[name] !== to)) {
    const { name, from, to } = move;
    const now = host[name];
    const onlyAdds = name.startsWith(BRANCHES) && now !== from && isAncestor(now, to);
    const reverting = name.startsWith(BRANCHES) ? whyReverting(to) : undefined;
    if (pinned.has(name)) divert(move, "is in use by another work tree, a merge or a rebase");
    else if (reverting) divert(move, reverting);
    else if (now === from || onlyAdds) refs.push({ name, from: now, to });
    else divert(move, "has moved on the host");
  }

  let head = host.HEAD;
  if (after.HEAD !== undefined && after.HEAD !== before.HEAD && after.HEAD !== host.HEAD) {
    const commit = headCommit(host);
    const isInStep = context.knownHeads.includes(commit) || isAncestor(commit, headCommit(after));
    const isFree = !isBusy && !pinned.has(after.HEAD) && !diverted.has(after.HEAD);
    const reverting = after.HEAD.startsWith(BRANCHES) ? undefined : whyReverting(after.HEAD);
    if (reverting) divert({ name: "HEAD", to: after.HEAD }, reverting);
    else if (host.HEAD === before.HEAD && isInStep && isFree) head = after.HEAD;
    else if (after.HEAD.startsWith(BRANCHES)) context.note(`The host was not switched to ${shortRefName(after.HEAD)}.`);
    else divert({ name: "HEAD", to: after.HEAD }, "has moved on the host");
  }
  const kept = refs.filter(({ name, to }) => to !== undefined || name !== head);
  if (kept.length < refs.length) context.note(`${shortRefName(head ?? "")} is checked out, so it was not deleted.`);
  for (const { name } of kept.filter(isNewStash)) {
    context.note(`A stash made inside is now a branch. To get its edits back: git stash apply ${shortRefName(name)}`);
  }

  const result = withRefs(host, [...kept.map(({ name, to }) => [name, to] as const), ["HEAD", head]]);
  const index = planIndex(git, headCommit(host), headCommit(result), objectFormat ? new Map() : undefined, context);
  return { repository, objectFormat, refs: kept, head: { name: "HEAD", from: host.HEAD, to: head }, index };
}

function branchesCheckedOut(git: HostGit): string[] {
  const lines = git.text(["worktree", "list", "--porcelain"]).split("\n");
  return lines.filter((line) => line.startsWith("branch ")).map((line) => line.slice("branch ".length));
}

/** A work tree in a rebase is detached, so git lists no branch for it. */
function branchesBeingRebased(commonDir: string): string[] {
  const gitDirs = [commonDir, ...namesIn(`${commonDir}/worktrees`).map((name) => `${commonDir}/worktrees/${name}`)];
  return gitDirs.flatMap((gitDir) =>
    REBASE_FOLDERS.flatMap((name) => readRegularFile(`${gitDir}/${name}/head-name`)?.trim() ?? []),
  );
}

function asideMove({ name, from, to }: Move, host: Refs, runId: string): Move {
  const kind = name.startsWith("refs/tags/") ? "refs/tags/" : BRANCHES;
  const usual = `${kind}cordon/${runId}/${name === "HEAD" ? "detached" : shortRefName(name)}`;
  const aside = host[usual] === undefined || host[usual] === from ? usual : `${usual}-${to?.slice(0, 12)}`;
  return { name: aside, from: host[aside], to };
}

/** Brings the index from one commit to another, except where that would lose what the person has staged. */
function planIndex(
  git: HostGit,
  oldCommit: string | undefined,
  newCommit: string | undefined,
  known: Map<string, string> | undefined,
  context: RefContext,
): Move[] {
  if (oldCommit === newCommit) return [];
  const emptyTree = git.text(["hash-object", "-t", "tree", "--stdin"]);
  const fields = git.fields([...DIFF_TREE, oldCommit ?? emptyTree, newCommit ?? emptyTree]);
  const index = known ?? currentIndex(git);
  const moves: Move[] = [];
  for (let at = 0; at + 1 < fields.length; at += 2) {
    const [oldMode, newMode, oldId, newId] = fields[at]?.slice(1).split(" ") ?? [];
    const [name, staged] = [fields[at + 1] ?? "", index.get(fields[at + 1] ?? "")];
    const old = oldMode === "000000" ? undefined : `${oldMode} ${oldId}`;
    const to = newMode === "000000" ? undefined : `${newMode} ${newId}`;
    if (staged === to) continue;
    // What the work tree holds too is merged with the sandbox's file, so it is not lost with the entry.
    const isSafe = staged === old || (staged !== "unmerged" && context.workTreeHolds(name, staged?.split(" ")[1]));
    if (isSafe) moves.push({ name, from: staged, to });
    else context.note(`What you had staged for ${name} is still in the index.`);
  }
  return moves;
}
