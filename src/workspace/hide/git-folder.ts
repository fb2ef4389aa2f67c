import { namesIn, onDisk, statIfPresent } from "../paths.ts";
import type { Mask } from "./mask.ts";
import { withoutGitCredentials, withoutUrlLogins } from "./tokens.ts";

/** Masks the tokens in a git folder, and in those of its submodules and worktrees. */
export function maskGitFolder(folder: string, mask: Mask): void {
  for (const name of namesIn(folder)) {
    const path = `${folder}/${name}`;
    if (/^config($|[.~])/.test(name)) mask.clean(path, withoutGitCredentials);
    else if (name === "FETCH_HEAD") mask.clean(path, withoutUrlLogins);
    else if (/credentials|cookies/.test(name)) mask.hide(path);
    else if (name === "modules" || name === "worktrees") maskFoldersIn(path, mask);
    // A pull or clone writes its URL to HEAD's log as well as to the branch's, so one read tells whether to look on.
    else if (name === "logs" && mask.clean(`${path}/HEAD`, withoutUrlLogins)) maskLogs(`${path}/refs`, mask);
  }
}

/** A submodule's name can hold slashes, so its git folder lies at any depth. */
function maskFoldersIn(folder: string, mask: Mask): void {
  for (const name of namesIn(folder)) {
    const path = `${folder}/${name}`;
    if (!statIfPresent(onDisk(path))?.isDirectory()) continue;
    if (statIfPresent(onDisk(path, "HEAD"))) maskGitFolder(path, mask);
    else maskFoldersIn(path, mask);
  }
}

function maskLogs(path: string, mask: Mask): void {
  if (!statIfPresent(onDisk(path))?.isDirectory()) mask.clean(path, withoutUrlLogins);
  else for (const name of namesIn(path)) maskLogs(`${path}/${name}`, mask);
}
