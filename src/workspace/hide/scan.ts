import { lstatSync } from "node:fs";
import { hasSettled } from "../../core/files.ts";
import type { WorkspacePolicy } from "../../core/policy.ts";
import type { ReadStamps } from "../../core/tree.ts";
import { VERSION } from "../../core/version.ts";
import { Cache } from "../cache.ts";
import { isCovered, onDisk, parentOf } from "../paths.ts";
import type { Finding } from "./listing.ts";

/** The stamp of a folder that must be listed again whatever its times say. */
const UNSETTLED = -1;
/** Below this, asking another process takes longer than looking. */
const MANY_FOLDERS = 50;
/** Raised when a listing finds more than it did, so that older scans are not believed. */
const SCAN_FORMAT = 2;

export interface Scan {
  folders: string[];
  /** Each folder's ctime and inode number, in turn. Unlike the mtime, a ctime cannot be set back by tar or rsync. */
  stamps: number[];
  /** By folder, for the few that have any. */
  findings: [string, Finding[]][];
}

/** Finds what to hide. A folder that has not changed since the last scan costs one `lstat`. */
export async function scanProject(
  root: string,
  policy: WorkspacePolicy,
  stateDir: string,
  readStamps?: ReadStamps,
): Promise<{ findings: Finding[]; scanFile: string }> {
  const cache = new Cache<Scan>(stateDir, "folders", root, [VERSION, SCAN_FORMAT, policy.hide, policy.show]);
  let scan = cache.read() ?? { folders: [""], stamps: [UNSETTLED, 0], findings: [] };
  const now =
    readStamps && scan.folders.length >= MANY_FOLDERS
      ? await readStamps(root, scan.folders)
      : scan.folders.flatMap((folder) => currentStamp(root, folder));
  const changed = changedFolders(scan, now);
  if (changed.length > 0) {
    scan = await rescan(root, policy, scan, changed);
    cache.write(scan);
  }
  return { findings: scan.findings.flatMap(([, findings]) => findings), scanFile: cache.path };
}

function changedFolders({ folders, stamps }: Scan, now: ArrayLike<number>): string[] {
  return folders.filter(
    (_, index) => now[2 * index] !== stamps[2 * index] || now[2 * index + 1] !== stamps[2 * index + 1],
  );
}

function currentStamp(root: string, folder: string): [ctimeMs: number, ino: number] {
  try {
    const { ctimeMs, ino } = lstatSync(onDisk(root, folder));
    return [ctimeMs, ino];
  } catch {
    // The new listing decides what becomes of it.
    return [0, 0];
  }
}

async function rescan(root: string, policy: WorkspacePolicy, old: Scan, changed: string[]): Promise<Scan> {
  const lister = new (await import("./listing.ts")).Lister(root, policy);
  const stamps = new Map(old.folders.map((folder, index) => [folder, old.stamps.slice(2 * index, 2 * index + 2)]));
  const findings = new Map(old.findings);
  const pending = new Set(changed);
  const subfolders = new Set<string>();
  for (const folder of pending) {
    stamps.set(folder, stampOf(root, folder));
    const listing = lister.list(folder);
    if (listing.findings.length > 0) findings.set(folder, listing.findings);
    else findings.delete(folder);
    for (const subfolder of listing.folders) {
      subfolders.add(subfolder);
      if (!stamps.has(subfolder)) pending.add(subfolder);
    }
  }
  const gone = new Set(old.folders.filter((folder) => pending.has(parentOf(folder)) && !subfolders.has(folder)));
  const kept = [...stamps].filter(([folder]) => !isCovered(folder, gone));
  return {
    folders: kept.map(([folder]) => folder),
    stamps: kept.flatMap(([, stamp]) => stamp),
    findings: [...findings].filter(([folder]) => !isCovered(folder, gone)),
  };
}

function stampOf(root: string, folder: string): number[] {
  const [ctimeMs, ino] = currentStamp(root, folder);
  return [ctimeMs > 0 && hasSettled(ctimeMs) ? ctimeMs : UNSETTLED, ino];
}
