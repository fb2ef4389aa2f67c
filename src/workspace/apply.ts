import { rmSync } from "node:fs";
import { CordonError } from "../core/errors.ts";
import { draftOf } from "../core/files.ts";
import { counted, printable } from "../core/text.ts";
import { withProject } from "./apply/journal.ts";
import { planCommits } from "./apply/plan-commits.ts";
import { type Conflict, planFiles } from "./apply/plan-files.ts";
import { manifestsAmong } from "./apply/reinstall.ts";
import { checkNamedPaths, Selection } from "./apply/selection.ts";
import { readProjectStart } from "./begin.ts";
import { shareApply } from "./chain/share.ts";
import { emptyChangeSet, readChangeSet, type Skipped } from "./changes/change-set.ts";
import { Contents } from "./changes/contents.ts";
import { HostTree } from "./changes/host-tree.ts";
import { type Effect, effectOf, readLedger, takenVersions } from "./changes/ledger.ts";
import { notable, pendingOf } from "./changes/pending.ts";
import { Protection } from "./changes/protection.ts";
import { changesPath } from "./stored.ts";

const MOST_CONFLICTS_NAMED = 50;

export interface ApplyOptions {
  /** Relative to the project, with "" for all of it. Naming a protected or ignored path is the consent that it needs. */
  paths?: string[];
  /** Apply what can be applied, and write conflict markers into the rest. */
  conflicts?: boolean;
  /** False leaves commits, branches and tags out. */
  commits?: boolean;
  /** Called before the project changes. If it rejects, the project does not. */
  beforeEffect?: (effect: Effect) => Promise<void>;
}

export interface ApplyResult extends Effect {
  commits: number;
  merged: string[];
  conflicts: Conflict[];
  /** Applied manifests and lockfiles, if the packages that were installed inside stayed behind. */
  reinstall: string[];
  notes: string[];
  held: {
    protected: string[];
    ignored: string[];
    /** Whether commits or refs are still to come. */
    commits: boolean;
    /** The protected or hidden paths that those commits wait for a yes to. */
    commitsNeed: string[];
  };
  skipped: Skipped[];
}

/** Brings a run's unapplied changes to the host, all or nothing. */
export async function applyChanges(runFolder: string, options: ApplyOptions = {}): Promise<ApplyResult> {
  const start = readProjectStart(runFolder);
  const { root, searchPath } = start;
  const { paths = [] } = options;
  return withProject(runFolder, root, async (commit) => {
    const set = readChangeSet(runFolder) ?? emptyChangeSet();
    const ledger = readLedger(runFolder);
    const pending = pendingOf(set, ledger);
    checkNamedPaths(paths, pending, start.hidden);
    const protection = new Protection(start);
    const selection = new Selection(paths, pending.changes, protection);
    const choice = selection.choose(pending.changes);
    const chosen = pending.changes.filter((change) => choice.has(change));
    const held = pending.changes.filter((change) => !choice.has(change));
    const host = new HostTree(root);
    const contents = new Contents(runFolder, set.changes);
    const scratch = draftOf(changesPath(runFolder, "scratch"));
    rmSync(scratch, { recursive: true, force: true });
    try {
      const files = planFiles(chosen, held, host, { contents, scratch, searchPath });
      if (files.conflicts.length > 0 && !options.conflicts) throw conflictError(files.conflicts);

      const left = notable(pending.changes).filter((change) => !choice.has(change));
      const bringsCommits = options.commits !== false && left.every((change) => change.ignored || change.protected);
      // Only a yes that was given for this run counts.
      const taken = takenVersions({ ...ledger, related: [] });
      const stillHeld = new Set(held.map(({ path }) => path));
      const hasConsent = (path: string): boolean =>
        selection.consentsToProtected(path) || (taken.has(path) && !stillHeld.has(path));
      const ahead = new Set([...ledger.applies, files].flatMap(({ hostAhead = [] }) => hostAhead));
      const outdated = set.changes.filter(({ path }) => ahead.has(path));
      const context = { runFolder, scratch, start, ledger, host, protection, hasConsent, outdated };
      const git = planCommits(bringsCommits ? pending.repositories : [], context);

      const applied = {
        atMs: Date.now(),
        steps: files.steps,
        git: git.updates,
        taken: files.settled.map(({ path, after }) => ({ path, version: after })),
        takenRefs: git.takenRefs,
        hostAhead: files.hostAhead,
      };
      const effect = effectOf(applied);
      if (applied.taken.length + applied.takenRefs.length > 0) {
        await options.beforeEffect?.(effect);
        const next = { ...ledger, applies: [...ledger.applies, applied] };
        const { installObjects } = git;
        commit({ action: "apply", ...applied, ledger: next, data: contents, host, searchPath, installObjects });
        shareApply(runFolder, ledger, applied);
      }
      const tookPackages = chosen.some(({ ignored }) => ignored) && !left.some(({ ignored }) => ignored);
      return {
        ...effect,
        commits: git.commits,
        merged: files.merged,
        conflicts: files.conflicts,
        reinstall: tookPackages ? [] : manifestsAmong(files.settled.flatMap((it) => (it.ignored ? [] : [it.path]))),
        notes: [...files.keptFolders.map((path) => `${path} holds other files, so the folder stays.`), ...git.notes],
        held: {
          protected: left.filter((change) => change.protected && !change.ignored).map(({ path }) => path),
          ignored: left.filter((change) => change.ignored).map(({ path }) => path),
          commits: pending.repositories.length > git.updates.length,
          commitsNeed: git.blockers,
        },
        skipped: pending.skipped,
      };
    } finally {
      contents.close();
      rmSync(scratch, { recursive: true, force: true });
    }
  });
}

function conflictError(conflicts: Conflict[]): CordonError {
  const lines = conflicts.slice(0, MOST_CONFLICTS_NAMED).map(({ path, reason }) => `  ${printable(path)}: ${reason}`);
  return new CordonError(
    [`Nothing was applied, because of ${counted(conflicts.length, "conflict")}:`, ...lines].join("\n"),
    {
      remedy: "Add --conflicts to apply the rest and write conflict markers, or name the other paths after --.",
      exitCode: 1,
    },
  );
}
