import type { HostGit } from "../git/host-git.ts";

/** A file whose version inside lacks edits of the host's, and the commit that was checked out when it was taken. */
export interface OutdatedFile {
  path: string;
  commit: string;
}

/**
 * The files in which `tip` takes back what the host committed. The sandbox sees the host's new commits,
 * but keeps its own copy of a file that it has written, so a commit of that copy undoes them.
 * `applied`: the sandbox's own commits that the host has taken.
 */
export function revertedPaths(
  git: HostGit,
  hostCommit: string | undefined,
  tip: string | undefined,
  outdated: OutdatedFile[],
  applied: (string | undefined)[],
): string[] {
  const shared = outdated.length > 0 && hostCommit && tip ? git.attempt(["merge-base", hostCommit, tip]) : undefined;
  if (!shared || !tip || applied.includes(shared)) return [];
  const changedSince = (commit: string): Set<string> =>
    new Set(git.fieldsIfAny(["diff-tree", "-r", "-z", "--name-only", "--no-renames", commit, shared]));
  const inside = changedSince(tip);
  return [...new Set(outdated.map(({ commit }) => commit))].flatMap((base) => {
    if (git.attempt(["merge-base", "--is-ancestor", shared, base]) !== undefined) return [];
    const onHost = changedSince(base);
    return outdated.flatMap(({ path, commit }) =>
      commit === base && onHost.has(path) && inside.has(path) ? [path] : [],
    );
  });
}
