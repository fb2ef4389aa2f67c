import { CordonError } from "../../core/errors.ts";
import { type Change, isFolderChange } from "../changes/change-set.ts";
import type { Pending } from "../changes/pending.ts";
import type { Protection } from "../changes/protection.ts";
import { isAtOrBelow, isCovered, parentOf, withFolders } from "../paths.ts";

/** Which changes a list of named paths takes, and which of them it consents to. No path means the whole project. */
export class Selection {
  private readonly named: Set<string>;
  private readonly protectedFolders: Set<string>;
  private readonly ignoredFolders: Set<string>;

  constructor(paths: readonly string[], changes: readonly Change[], protection: Protection) {
    this.named = new Set(paths.length > 0 ? paths : [""]);
    // Naming `src` must not be a yes to a `src/.envrc` that the person has not noticed.
    this.protectedFolders = new Set(paths.filter((path) => protection.hasWhole(path)));
    const holdsOrdinary = withFolders(changes.flatMap(({ path, ignored }) => (ignored ? [] : path)));
    this.ignoredFolders = new Set(paths.filter((named) => !holdsOrdinary.has(named)));
  }

  private includes(path: string): boolean {
    return this.named.has("") || isCovered(path, this.named);
  }

  consentsToProtected(path: string): boolean {
    return this.named.has(path) || isCovered(path, this.protectedFolders);
  }

  /** A folder that is made or removed goes with what it holds, so that none is made for a file that stays behind. */
  choose(changes: readonly Change[]): Set<Change> {
    const chosen = new Set<Change>();
    const holdsChosen = new Map<string, boolean>();
    for (const change of changes.toReversed()) {
      const byContents = isFolderChange(change) ? holdsChosen.get(change.path) : undefined;
      if (byContents ?? this.takes(change)) chosen.add(change);
      const parent = parentOf(change.path);
      holdsChosen.set(parent, chosen.has(change) || holdsChosen.get(parent) === true);
    }
    return chosen;
  }

  private takes(change: Change): boolean {
    const { path } = change;
    if (change.protected && !this.consentsToProtected(path)) return false;
    // The diff leaves an ignored file out, so a yes to the protected folder around it is not a yes to it.
    return change.ignored ? this.named.has(path) || isCovered(path, this.ignoredFolders) : this.includes(path);
  }
}

/** Refuses a named path that would do nothing. One that only a commit touches is a yes to that commit. */
export function checkNamedPaths(paths: readonly string[], pending: Pending, hidden: readonly string[]): void {
  const changed = withFolders(["", ...pending.changes.map(({ path }) => path)]);
  const idle = pending.repositories.length > 0 ? undefined : paths.find((path) => !changed.has(path));
  if (idle === undefined) return;
  if (isCovered(idle, new Set(hidden))) {
    throw new CordonError(`${idle} was hidden from the sandbox, so changes to it are never applied.`, {
      remedy: "To let a run read and change it, list it under workspace.show in the policy.",
    });
  }
  const skipped = pending.skipped.find(({ path }) => isAtOrBelow(idle, path));
  throw new CordonError(
    skipped ? `${idle} cannot be applied: ${skipped.reason}.` : `${idle} has no unapplied change.`,
    {
      remedy: "List the changes with: cordon diff --stat",
    },
  );
}
