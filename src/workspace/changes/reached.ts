import { readlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expandHome } from "../../core/files.ts";
import { pathFromBytes } from "../../core/path-bytes.ts";
import type { Start } from "../begin.ts";
import { type ConfigEntry, readConfig } from "../git/config.ts";
import { joined, namesIn, onDisk } from "../paths.ts";

// What the host reaches through its own links and git settings. All paths here are absolute.

/** The kernel gives up after as many. */
const MAX_LINKS = 40;
const MAX_INCLUDED_FILES = 100;
const HOOK_NAMES = [
  "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit",
  "pre-rebase post-checkout post-merge pre-push pre-auto-gc post-rewrite post-index-change reference-transaction",
  "pre-receive update proc-receive post-receive post-update push-to-checkout sendemail-validate",
].flatMap((line) => line.split(" "));

/** Each link that opening `path` passes, and where it ends, whether or not anything is there yet. */
export function stopsOnTheWay(path: string): string[] {
  const links: string[] = [];
  const names = path.split("/");
  let at = "/";
  for (let name = names.shift(); name !== undefined && links.length < MAX_LINKS; name = names.shift()) {
    const next = join(at, name);
    const target = linkTarget(next);
    if (target === undefined) {
      at = next;
      continue;
    }
    links.push(next);
    names.unshift(...target.split("/"));
    if (target.startsWith("/")) at = "/";
  }
  return [...links, at];
}

/** The hooks, monitors and included files that git would run or obey. Every setting counts, whichever would win. */
export function obeyedByGit({ root, repositories, hooksPath, home }: Start): string[] {
  const locate = (folder: string, value: string): string => resolve(folder, home ? expandHome(value, home) : value);
  return repositories.flatMap(({ workTree, gitDir, commonDir }) => {
    const files = new Set([`${commonDir}/config`, `${gitDir}/config.worktree`]);
    const config: ConfigEntry[] = [];
    for (const file of files) {
      for (const entry of readConfig(file)) {
        config.push(entry);
        if (/^include(if\..*)?\.path$/.test(entry.name) && files.size < MAX_INCLUDED_FILES)
          files.add(locate(dirname(file), entry.value));
      }
    }
    const valuesOf = (key: string): string[] => config.flatMap(({ name, value }) => (name === key ? [value] : []));
    const hooks = [...valuesOf("core.hookspath"), hooksPath ?? `${commonDir}/hooks`]
      .map((value) => locate(workTree, value))
      .flatMap((folder) =>
        folder === root
          ? HOOK_NAMES.map((name) => joined(folder, name))
          : [folder, ...namesIn(folder).map((name) => joined(folder, name))],
      );
    return [...files, ...hooks, ...valuesOf("core.fsmonitor").map((value) => locate(workTree, value))];
  });
}

function linkTarget(path: string): string | undefined {
  try {
    return pathFromBytes(readlinkSync(onDisk(path), "buffer"));
  } catch {
    return undefined;
  }
}
