import { createReadStream, existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import { draftOf, removeIfPresent, writeWhole } from "../core/files.ts";
import { readStart } from "./begin.ts";
import { type Change, DATA_FILE, emptyChangeSet, readChangeSet, type Version } from "./changes/change-set.ts";
import { DataFile } from "./changes/data-file.ts";
import { type Effect, readLedger } from "./changes/ledger.ts";
import {
  type ChangeSummary,
  notable,
  type Pending,
  pendingOf,
  type Status,
  statusOf,
  summarise,
} from "./changes/pending.ts";
import { type FilePatch, patchesOf } from "./diff/patch.ts";
import { isCovered } from "./paths.ts";
import { changesPath, FORMAT, readStored, type Stored } from "./stored.ts";

const KEPT_PATCH = "changes.patch";
const KEPT_LISTING = "changes.json";
const PART_BYTES = 64 << 10;

export interface DiffOptions {
  /** Relative to the project. Only changes at or below these are shown. */
  paths?: string[];
  /** Include git-ignored files. */
  ignored?: boolean;
  /** Include what is applied already. */
  all?: boolean;
}

export interface ListedChange {
  path: string;
  status: Status;
  kind: Version["kind"];
  /** In octal. `oldMode` is there only if the mode changed. */
  mode?: string;
  oldMode?: string;
  insertions: number;
  deletions: number;
  binary: boolean;
  protected: boolean;
  ignored: boolean;
}

export interface ChangeOverview {
  summary: ChangeSummary;
  refs: Effect["refs"];
  /** Changes of mode that a patch cannot express, such as `key (600 -> 644)`. */
  modes?: string[];
  /** Set once only the patch is left of the run. That is all of it then, whatever the options say. */
  removed?: true;
}

type KeptListing = Stored & ChangeOverview & { files: ListedChange[] };

export function describeChanges(runFolder: string, options: DiffOptions = {}): ChangeOverview {
  const kept = keptListing(runFolder);
  if (kept) return { summary: kept.summary, refs: kept.refs, removed: true };
  const pending = readPending(runFolder, options);
  const refs = pending.repositories.flatMap(({ repository: { workTree }, moves }) =>
    moves.map((move) => ({ ...move, workTree })),
  );
  return { summary: summarise(pending), refs, modes: pending.changes.flatMap(modeBeyondPatch) };
}

export function listChanges(runFolder: string, options: DiffOptions = {}): ListedChange[] {
  return keptListing(runFolder)?.files ?? Array.from(shownChanges(runFolder, options), listedChange);
}

/** The changes as a patch that `git apply` takes. It holds the sandbox's bytes as they are. */
export async function* diffChanges(runFolder: string, options: DiffOptions = {}): AsyncGenerator<Buffer> {
  if (keptListing(runFolder)) yield* createReadStream(join(runFolder, KEPT_PATCH));
  else yield* inLargerParts(patchParts(runFolder, options));
}

/** Passing a part on costs more than making the patch of a small file. */
function* inLargerParts(parts: Iterable<Buffer>): Generator<Buffer> {
  let gathered: Buffer[] = [];
  let size = 0;
  for (const part of parts) {
    gathered.push(part);
    size += part.length;
    if (size < PART_BYTES) continue;
    yield Buffer.concat(gathered);
    [gathered, size] = [[], 0];
  }
  if (size > 0) yield Buffer.concat(gathered);
}

/** Saves the patch and its listing outside the change set, which is about to be removed. */
export function keepPatch(runFolder: string): void {
  if (!existsSync(changesPath(runFolder, "start.json"))) return;
  const options = { all: true };
  const draft = draftOf(changesPath(runFolder, KEPT_PATCH));
  const patch = new DataFile(draft);
  try {
    patch.truncate(0);
    for (const part of patchParts(runFolder, options)) patch.append(part);
    renameSync(draft, join(runFolder, KEPT_PATCH));
  } finally {
    patch.close();
    removeIfPresent(draft);
  }
  const listing: KeptListing = {
    version: FORMAT,
    ...describeChanges(runFolder, options),
    files: listChanges(runFolder, options),
  };
  writeWhole(join(runFolder, KEPT_LISTING), JSON.stringify(listing));
}

function modeBeyondPatch({ path, before, after, ignored }: Change): string[] {
  if (ignored || before?.kind !== "file" || after?.kind !== "file" || ((before.mode ^ after.mode) & 0o666) === 0)
    return [];
  return [`${path} (${(before.mode & 0o777).toString(8)} -> ${after.mode.toString(8)})`];
}

function keptListing(runFolder: string): KeptListing | undefined {
  if (existsSync(changesPath(runFolder, "start.json"))) return undefined;
  return readStored<KeptListing>(join(runFolder, KEPT_LISTING));
}

export function readPending(runFolder: string, { all }: DiffOptions): Pending {
  const ledger = readLedger(runFolder);
  return pendingOf(
    readChangeSet(runFolder) ?? emptyChangeSet(),
    all ? { ...ledger, applies: [], related: [] } : ledger,
  );
}

function* shownChanges(runFolder: string, options: DiffOptions): Generator<[Change, FilePatch[]]> {
  const { paths = [], ignored } = options;
  const asked = new Set(paths.length > 0 ? paths : [""]);
  const objectFormat = readStart(runFolder).repositories[0]?.commit?.length === 64 ? "sha256" : "sha1";
  const data = new DataFile(changesPath(runFolder, DATA_FILE));
  try {
    for (const change of notable(readPending(runFolder, options).changes)) {
      const isAsked = asked.has("") || isCovered(change.path, asked);
      if (isAsked && (ignored || !change.ignored)) yield [change, patchesOf(change, { data, objectFormat })];
    }
  } finally {
    data.close();
  }
}

function* patchParts(runFolder: string, options: DiffOptions): Generator<Buffer> {
  for (const [, patches] of shownChanges(runFolder, options)) for (const patch of patches) yield* patch.parts();
}

function listedChange([change, patches]: [Change, FilePatch[]]): ListedChange {
  const { path, before, after } = change;
  const [oldMode, mode] = [before, after].map((it) =>
    it?.kind === "file" ? (it.mode & 0o777).toString(8) : undefined,
  );
  return {
    path,
    status: statusOf(change),
    kind: (after ?? before)?.kind ?? "file",
    mode,
    oldMode: mode && oldMode !== mode ? oldMode : undefined,
    insertions: patches.reduce((sum, { insertions }) => sum + insertions, 0),
    deletions: patches.reduce((sum, { deletions }) => sum + deletions, 0),
    binary: patches.some(({ binary }) => binary),
    protected: change.protected === true,
    ignored: change.ignored === true,
  };
}
