import type { Skipped } from "../changes/change-set.ts";
import type { HostTree } from "../changes/host-tree.ts";
import type { Step } from "../changes/ledger.ts";
import { byPath, parentOf } from "../paths.ts";

export interface Ordered {
  /** Removals from the deepest up, then writes from the top down. */
  steps: Step[];
  /** Writes that something on the host is in the way of. */
  blocked: Skipped[];
  /** Folders that are not removed, because they hold something else. */
  kept: string[];
}

/** Puts steps in an order in which each is one rename, and adds the folders that they need. */
export function orderSteps(wanted: readonly Step[], host: HostTree): Ordered {
  const sorted = wanted.toSorted(byPath);
  const ordered: Ordered = { steps: [], blocked: [], kept: [] };
  const removed = new Set<string>();
  for (const { path, from, to } of sorted.toReversed()) {
    if (!from || (to && from.kind !== "directory" && to.kind !== "directory")) continue;
    if (host.children(path).every((child) => removed.has(child))) {
      removed.add(path);
      ordered.steps.push({ path, from });
    } else if (!to) {
      ordered.kept.push(path);
    }
  }

  const made = new Set<string>();
  const makeFolder = (path: string): boolean => {
    if (made.has(path) || (host.isFolder(path) && !removed.has(path))) return true;
    if ((host.stat(path) && !removed.has(path)) || !makeFolder(parentOf(path))) return false;
    made.add(path);
    ordered.steps.push({ path, to: { kind: "directory", mode: 0o755 } });
    return true;
  };
  for (const { path, from, to } of sorted) {
    if (!to) continue;
    if (from?.kind === "directory" && !removed.has(path)) {
      ordered.blocked.push({ path, reason: "the host's folder there holds other files" });
    } else if (makeFolder(parentOf(path))) {
      if (to.kind === "directory") made.add(path);
      ordered.steps.push({ path, from: removed.has(path) ? undefined : from, to });
    } else {
      ordered.blocked.push({ path, reason: "the host has a link or a file in place of its folder" });
    }
  }
  return ordered;
}
