import { createHash } from "node:crypto";
import { basename } from "node:path";
import { CordonError } from "../../core/errors.ts";
import type { Start } from "../begin.ts";
import type { Change } from "../changes/change-set.ts";
import { isForeign } from "../changes/git-folders.ts";
import { fileChunks, type HostTree } from "../changes/host-tree.ts";
import { type Applied, type GitUpdate, type Ledger, takenRefs } from "../changes/ledger.ts";
import type { PendingRepository } from "../changes/pending.ts";
import { completesGitFolder, type Protection } from "../changes/protection.ts";
import { below, isAtOrBelow, isCovered, joined, onDisk } from "../paths.ts";
import { changesPath } from "../stored.ts";
import { installObjects } from "./git-update.ts";
import { planRefs } from "./plan-refs.ts";
import { quarantine, touchedPaths } from "./quarantine.ts";
import { revertedPaths } from "./reverts.ts";

export interface CommitPlan {
  updates: GitUpdate[];
  takenRefs: Applied["takenRefs"];
  commits: number;
  notes: string[];
  /** Protected or hidden paths that the commits touch without consent. If there are any, no commit is planned. */
  blockers: string[];
  installObjects(tag: string): void;
}

export interface CommitContext {
  runFolder: string;
  scratch: string;
  start: Start;
  ledger: Ledger;
  host: HostTree;
  protection: Protection;
  hasConsent(path: string): boolean;
  /** The changes that lack edits of the host's. */
  outdated: Change[];
}

export function planCommits(repositories: PendingRepository[], context: CommitContext): CommitPlan {
  const { runFolder, scratch, start, ledger, host, protection } = context;
  const hidden = new Set(start.hidden);
  const exists = (path: string): boolean => host.stat(path) !== undefined;
  const blockers: string[] = [];
  const notes: string[] = [];
  const planned = repositories.map((pending, index) => {
    if (isForeign(start, pending.repository)) {
      throw new CordonError(`Nothing was applied, because ${pending.repository.gitDir} is not the project's own.`, {
        remedy: "Apply only the files with --no-commits.",
      });
    }
    const pack = pending.pack && changesPath(runFolder, pending.pack);
    const held = quarantine(pending, pack, `${scratch}/${index}`, start.searchPath);
    const { workTree, gitDir } = pending.repository;
    const folder = below(workTree, start.root);
    const atStart = start.repositories.find((repository) => repository.gitDir === gitDir)?.commit;
    const applied = [...takenRefs(ledger, gitDir).values()];
    const outdated = context.outdated.flatMap(({ path, baseCommit: commit = atStart }) =>
      commit && isAtOrBelow(path, folder) ? [{ path: below(path, folder), commit }] : [],
    );
    const update = planRefs(pending, held, {
      runId: basename(runFolder),
      knownHeads: [atStart, ...applied],
      reverted: (hostCommit, tip) => revertedPaths(held.git, hostCommit, tip, outdated, applied),
      workTreeHolds: (path, blobId) => holdsBlob(host, joined(folder, path), blobId),
      note: (text) => notes.push(folder ? `In ${folder}: ${text}` : text),
    });
    // A later checkout or push would set such a commit's files to work, even if the work tree never got them.
    for (const [name, isLink] of touchedPaths(held, update)) {
      const path = joined(folder, name);
      const isGuarded =
        isCovered(path, hidden) ||
        protection.has(path, isLink ? "symlink" : "file") ||
        completesGitFolder(path, exists);
      if (isGuarded && !context.hasConsent(path)) blockers.push(path);
    }
    return { held, update, taken: pending.moves.map(({ name, to }) => ({ gitDir, name, value: to })) };
  });
  const accepted = blockers.length > 0 ? [] : planned;
  return {
    updates: accepted.map(({ update }) => update),
    takenRefs: accepted.flatMap(({ taken }) => taken),
    commits: accepted.reduce((sum, { held }) => sum + held.commits.length, 0),
    notes: blockers.length > 0 ? [] : notes,
    blockers,
    installObjects: (tag): void => {
      for (const { update, held } of accepted) installObjects(update, held.packFolder, start.searchPath, tag);
    },
  };
}

function holdsBlob(host: HostTree, path: string, blobId: string | undefined): boolean {
  const stats = host.stat(path);
  if (!stats?.isFile() || blobId === undefined) return !stats && blobId === undefined;
  const digest = createHash(blobId.length === 64 ? "sha256" : "sha1").update(`blob ${stats.size}\0`);
  for (const chunk of fileChunks(onDisk(host.root, path), stats.size)) digest.update(chunk);
  return digest.digest("hex") === blobId;
}
