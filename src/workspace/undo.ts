import { CordonError } from "../core/errors.ts";
import { listed, printable } from "../core/text.ts";
import { reversed } from "./apply/git-update.ts";
import { withProject } from "./apply/journal.ts";
import { orderSteps } from "./apply/order.ts";
import { readProjectStart } from "./begin.ts";
import { withdrawApply } from "./chain/share.ts";
import { isSame, readChangeSet } from "./changes/change-set.ts";
import { Contents } from "./changes/contents.ts";
import { HostTree } from "./changes/host-tree.ts";
import { type Effect, effectOf, type GitUpdate, readLedger, type Step } from "./changes/ledger.ts";
import { HostGit } from "./git/host-git.ts";
import { currentRefs, shortRefName } from "./git/refs.ts";

export interface UndoOptions {
  /** Called before the project changes. If it rejects, the project does not. */
  beforeEffect?: (effect: Effect) => Promise<void>;
}

export interface UndoResult extends Effect {
  /** How many earlier applies of this run are still in place. */
  earlierApplies: number;
}

/** Takes back a run's latest apply, unless that would lose something done since. The changes are staged again. */
export async function undoApply(runFolder: string, options: UndoOptions = {}): Promise<UndoResult> {
  const { root, searchPath } = readProjectStart(runFolder);
  return withProject(runFolder, root, async (commit) => {
    const ledger = readLedger(runFolder);
    const applied = ledger.applies.pop();
    if (!applied)
      throw new CordonError("Nothing of this run is applied, so there is nothing to undo.", { exitCode: 1 });
    const host = new HostTree(root);
    const contents = new Contents(runFolder, readChangeSet(runFolder)?.changes ?? []);
    try {
      const wanted: Step[] = [];
      const edited = applied.git.flatMap((update) => movedSince(update, searchPath));
      for (const { path, from: original, to: written } of netSteps(applied.steps)) {
        const now = host.save(path, contents);
        if (isSame(now, original)) continue;
        if (isSame(now, written) && !host.isSpecial(path)) wanted.push({ path, from: now, to: original });
        else edited.push(path);
      }
      const { steps, blocked } = orderSteps(wanted, host);
      const obstacles = [...edited, ...blocked.map(({ path }) => path)].map(printable);
      if (obstacles.length > 0) {
        throw new CordonError(`Nothing was undone, because ${listed(obstacles, 20)} changed after the apply.`, {
          remedy: "Save that work elsewhere and put back what was applied, then try again.",
          exitCode: 1,
        });
      }
      const git = applied.git.map(reversed);
      const effect = effectOf({ steps, git });
      await options.beforeEffect?.(effect);
      // First, so that an interruption can only leave too much staged.
      withdrawApply(runFolder, ledger.applies.length);
      commit({ action: "undo", steps, git, ledger, data: contents, host, searchPath });
      return { ...effect, earlierApplies: ledger.applies.length };
    } finally {
      contents.close();
    }
  });
}

/** A file that became a folder took two steps. */
function netSteps(steps: Step[]): Step[] {
  const net = new Map<string, Step>();
  for (const step of steps) net.set(step.path, { ...step, from: (net.get(step.path) ?? step).from });
  return [...net.values()];
}

function movedSince({ repository, refs, head }: GitUpdate, searchPath: string): string[] {
  const now = currentRefs(new HostGit(searchPath, repository));
  return [...refs, head].filter(({ name, to }) => now[name] !== to).map(({ name }) => shortRefName(name));
}
