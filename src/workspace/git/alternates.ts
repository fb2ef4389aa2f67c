import { dirname } from "node:path";
import { HostGit } from "./host-git.ts";
import type { Repository } from "./repository.ts";

/** The stores that hold a first commit of the project. Without this check, a project could name any repository. */
export function relatedStores(repository: Repository, stores: string[], searchPath: string): string[] {
  const firstCommits = new HostGit(searchPath, repository).attempt(["rev-list", "--max-parents=0", "--all"]);
  if (!firstCommits) return [];
  return stores.filter((store) =>
    new HostGit(searchPath, undefined, { GIT_DIR: dirname(store) })
      .attempt(["cat-file", "--batch-check=%(objecttype)"], { input: `${firstCommits}\n` })
      ?.split("\n")
      .includes("commit"),
  );
}
