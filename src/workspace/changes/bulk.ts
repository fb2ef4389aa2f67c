// The large folders that the end of a run puts off, so that the command returns sooner.
import { HOME_TREE, type TreeEntry } from "../../core/tree.ts";
import { byPath, isCovered, withFolders } from "../paths.ts";
import { PROJECT_STAGE } from "../plan.ts";
import type { Change, ChangeSet, PutOff } from "./change-set.ts";
import { type Export, exportProject } from "./export-project.ts";
import { HostTree } from "./host-tree.ts";

/** Undefined if one of the folders is not git-ignored after all: its files are then part of the run's summary. */
export function awaitingBulk(set: ChangeSet, { start, previous, intake }: Export): ChangeSet | undefined {
  const folders = foldersIn(PROJECT_STAGE, intake.putOff);
  if (set.changes.filter(({ path, ignored }) => ignored && folders.has(path)).length < folders.size) return undefined;
  // What an earlier export found there has the originals.
  const earlier = previous.changes.filter(({ path }) => isCovered(path, folders) && !folders.has(path));
  const host = new HostTree(start.root);
  const putOff = intake.putOff.map((it) =>
    it.tree === PROJECT_STAGE ? { ...it, inode: host.stat(it.path)?.ino } : it,
  );
  return { ...set, changes: [...set.changes, ...earlier.map(asIgnored)].sort(byPath), putOff };
}

/** Adds only those folders, so that what the host has done since the run's end has no effect on the rest. */
export async function readBulk(job: Export): Promise<ChangeSet> {
  const { files, intake } = job;
  const { putOff = [], ...previous } = job.previous;
  await intake.carryAll(HOME_TREE, within(foldersIn(HOME_TREE, putOff), files.exportTree(HOME_TREE)));
  const folders = foldersIn(PROJECT_STAGE, putOff);
  const isBulk = ({ path }: Change): boolean => isCovered(path, folders);
  const ofBulk = { ...job, previous: { ...job.previous, changes: previous.changes.filter(isBulk) } };
  const found = folders.size > 0 ? await exportProject(ofBulk, within(folders, files.exportTree(PROJECT_STAGE))) : [];
  return {
    ...previous,
    changes: [...previous.changes.filter((it) => !isBulk(it)), ...found.filter(isBulk).map(asIgnored)].sort(byPath),
    skipped: [...previous.skipped, ...intake.skipped],
    carried: [...previous.carried, ...intake.carried],
  };
}

function foldersIn(tree: string, putOff: PutOff[]): Set<string> {
  return new Set(putOff.filter((folder) => folder.tree === tree).map(({ path }) => path));
}

function asIgnored(change: Change): Change {
  return { ...change, ignored: true };
}

/** Those folders and the way to them. Only they clear what the host has, also if it was an outer one that was made anew. */
async function* within(folders: Set<string>, entries: AsyncIterable<TreeEntry>): AsyncGenerator<TreeEntry> {
  const onTheWay = withFolders(folders);
  const madeAnew = new Set<string>();
  for await (const entry of entries) {
    if (entry.kind === "directory" && onTheWay.has(entry.path)) {
      if (entry.opaque) madeAnew.add(entry.path);
      yield { ...entry, opaque: folders.has(entry.path) && isCovered(entry.path, madeAnew) };
    } else if (isCovered(entry.path, folders)) {
      yield entry;
    }
  }
}
