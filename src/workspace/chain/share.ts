import { basename } from "node:path";
import { writeWhole } from "../../core/files.ts";
import { readStart } from "../begin.ts";
import { type ChangeSet, emptyChangeSet, historyOf, readChangeSet, versionId } from "../changes/change-set.ts";
import { watchedRepositories } from "../changes/git-folders.ts";
import {
  type Applied,
  type Ledger,
  RELATED_FILE,
  type RelatedApply,
  readLedger,
  readRelated,
  type Taking,
  takenRefs,
  takenVersions,
} from "../changes/ledger.ts";
import { pendingOf } from "../changes/pending.ts";
import { changesPath, FORMAT } from "../stored.ts";
import { forEachRelative, refHistories } from "./lineage.ts";

// The runs of a chain hold the same work up to the point where they part. Once the host has taken in one
// run's version of a path or ref, it has taken in that shared part for all of them.
// Call these under the project's lock.

/** By git folder, then by ref. */
type RefHistories = Map<string, Record<string, (string | null)[]>>;

interface Settled {
  paths: Map<string, string[]>;
  refs: RefHistories;
}

/** Tells the chain's other runs of an apply. `earlier` is the run's ledger from before it. */
export function shareApply(runFolder: string, earlier: Ledger, applied: Applied): void {
  let settled: Settled | undefined;
  forEachRelative(runFolder, ({ folder, isAncestor }) => {
    const set = readChangeSet(folder) ?? emptyChangeSet();
    const ledger = readLedger(folder);
    settled ??= settledBy(runFolder, earlier, applied);
    const taken = sharedVersions(set, ledger, settled);
    const refs = sharedRefs(refHistoriesOf(folder, set), ledger, settled);
    const holdsWork = isAncestor && pendingOf(set, ledger).changes.length > 0;
    if (taken.length + refs.length === 0 && !holdsWork) return;
    const source = { run: basename(runFolder), index: earlier.applies.length, isLater: isAncestor, atMs: applied.atMs };
    writeRelated(folder, [...ledger.related, { ...source, taken, takenRefs: refs }]);
  });
}

export function withdrawApply(runFolder: string, index: number): void {
  forEachRelative(runFolder, ({ folder }) => {
    const related = readRelated(folder);
    const kept = related.filter((apply) => apply.run !== basename(runFolder) || apply.index !== index);
    if (kept.length < related.length) writeRelated(folder, kept);
  });
}

/** What the apply took, and the earlier runs' work that this run has taken back, so that there was nothing to take. */
function settledBy(runFolder: string, earlier: Ledger, applied: Applied): Settled {
  const set = readChangeSet(runFolder) ?? emptyChangeSet();
  const left = pendingOf(set, { ...earlier, applies: [...earlier.applies, applied] });
  const open = new Set(left.changes.map(({ path }) => path));
  const [takenNow, takenBefore] = [new Set(applied.taken.map(({ path }) => path)), takenVersions(earlier)];
  const changes = set.changes.filter(
    ({ path, inherited }) => takenNow.has(path) || (inherited && !open.has(path) && !takenBefore.has(path)),
  );
  const refs = refHistoriesOf(runFolder, set);
  for (const { repository } of left.repositories) refs.delete(repository.gitDir);
  return { paths: new Map(changes.map((change) => [change.path, historyOf(change).map(versionId)])), refs };
}

function refHistoriesOf(runFolder: string, set: ChangeSet): RefHistories {
  return new Map(
    watchedRepositories(readStart(runFolder)).map((atStart) => {
      const change = set.repositories.find(({ repository }) => repository.gitDir === atStart.gitDir);
      return [atStart.gitDir, refHistories(atStart, change)];
    }),
  );
}

function sharedVersions(set: ChangeSet, ledger: Ledger, settled: Settled): Taking["taken"] {
  const taken = takenVersions(ledger);
  return set.changes.flatMap((change) => {
    const { path } = change;
    const history = historyOf(change);
    const known = taken.has(path) ? versionId(taken.get(path)) : undefined;
    const at = lastShared(history.map(versionId), settled.paths.get(path), known);
    return at === undefined ? [] : [{ path, version: history[at] ?? undefined }];
  });
}

function sharedRefs(histories: RefHistories, ledger: Ledger, settled: Settled): Taking["takenRefs"] {
  return [...histories].flatMap(([gitDir, byName]) => {
    const taken = takenRefs(ledger, gitDir);
    return Object.entries(byName).flatMap(([name, history]) => {
      const known = taken.has(name) ? (taken.get(name) ?? null) : undefined;
      const at = lastShared(history, settled.refs.get(gitDir)?.[name], known);
      return at === undefined ? [] : [{ gitDir, name, value: history[at] ?? undefined }];
    });
  });
}

/** Where two histories last agree, unless the host has that version of `own`, or a later one, as `known` already. */
function lastShared<T>(own: T[], applied: T[] | undefined, known: T | undefined): number | undefined {
  const parting = own.findIndex((value, at) => value !== applied?.[at]);
  const shared = parting < 0 ? own : own.slice(0, parting);
  const isNews = known === undefined || (known !== shared.at(-1) && (parting < 0 || shared.includes(known)));
  return shared.length > 0 && isNews ? shared.length - 1 : undefined;
}

function writeRelated(runFolder: string, related: RelatedApply[]): void {
  writeWhole(changesPath(runFolder, RELATED_FILE), JSON.stringify({ version: FORMAT, related }));
}
