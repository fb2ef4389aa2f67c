import { type Change, isSame, type Skipped } from "../changes/change-set.ts";
import type { HostTree } from "../changes/host-tree.ts";
import type { Step } from "../changes/ledger.ts";
import { withFolders } from "../paths.ts";
import { type MergeContext, type Resolution, resolve } from "./merge.ts";
import { orderSteps } from "./order.ts";

export interface Conflict extends Skipped {
  /** Whether the steps write the file with conflict markers. Otherwise they leave the host's as it is. */
  marked: boolean;
}

export interface FilePlan {
  steps: Step[];
  /** The changes that the host has once the steps are done. */
  settled: Change[];
  merged: string[];
  conflicts: Conflict[];
  keptFolders: string[];
  /** Paths where the host has edits that the sandbox's version lacks. */
  hostAhead: string[];
}

/** `held`: the changes that this apply leaves out. */
export function planFiles(changes: Change[], held: Change[], host: HostTree, context: MergeContext): FilePlan {
  const wanted: Step[] = [];
  const merged: string[] = [];
  const conflicts: Conflict[] = [];
  const hostAhead: string[] = [];
  for (const change of changes) {
    const { path } = change;
    const from = host.save(path, context.contents);
    const resolution: Resolution = host.isSpecial(path)
      ? { outcome: "conflict", reason: "the host has a socket, FIFO or device there" }
      : resolve(change, from, context);
    const isOwn =
      resolution.outcome === "clean" || (resolution.outcome === "merged" && isSame(resolution.version, change.after));
    if (!isOwn) hostAhead.push(path);
    if (resolution.outcome === "conflict") {
      conflicts.push({ path, reason: resolution.reason, marked: resolution.marked !== undefined });
      if (resolution.marked) wanted.push({ path, from, to: resolution.marked });
    } else if (!isSame(from, resolution.version)) {
      wanted.push({ path, from, to: resolution.version });
      if (resolution.outcome === "merged") merged.push(path);
    }
  }
  const { steps, blocked, kept } = orderSteps(wanted, host);
  for (const block of blocked) conflicts.push({ ...block, marked: false });
  // A folder that waits for a held deletion is removed with it later. One with the person's files stays for good.
  const holders = withFolders(held.map(({ path }) => path));
  const waiting = kept.filter((folder) => holders.has(folder));
  const open = new Set([...waiting, ...conflicts.filter(({ marked }) => !marked).map(({ path }) => path)]);
  const settled = changes.filter(({ path }) => !open.has(path));
  return { steps, settled, merged, conflicts, hostAhead, keptFolders: kept.filter((folder) => !open.has(folder)) };
}
