import { createHash } from "node:crypto";
import {
  chmodSync,
  closeSync,
  fdatasyncSync,
  lchownSync,
  mkdirSync,
  openSync,
  readlinkSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { CordonError } from "../../core/errors.ts";
import { pathToBytes } from "../../core/path-bytes.ts";
import { printable } from "../../core/text.ts";
import type { Version } from "../changes/change-set.ts";
import type { DataFile } from "../changes/data-file.ts";
import { fileChunks, type HostTree } from "../changes/host-tree.ts";
import type { Step } from "../changes/ledger.ts";
import { joined, namesIn, onDisk, parentOf, realPathIfPresent, statIfPresent } from "../paths.ts";

// All that needs disk space is written to a work folder in the project first. After that the project
// changes by renames alone, and what the work folder holds tells how far they got.

/** Beyond this, waiting for the disk after each file would take minutes. */
const MOST_FILES_TO_FLUSH = 500;

export interface Placement {
  root: string;
  workFolder: string;
  steps: Step[];
}

export function prepare({ workFolder, steps }: Placement, data: DataFile, host: HostTree): void {
  mkdirSync(workFolder, { mode: 0o700 });
  writeFileSync(`${workFolder}/.gitignore`, "*\n");
  for (const [index, { path, to }] of steps.entries()) {
    if (!to) continue;
    const draft = `${workFolder}/new-${index}`;
    if (to.kind === "directory") mkdirSync(draft);
    else if (to.kind === "symlink") symlinkSync(pathToBytes(to.target), draft);
    else writeDraft(draft, data.chunks(to), steps.length <= MOST_FILES_TO_FLUSH);
    const owner = process.geteuid?.() === 0 ? (host.stat(path) ?? host.stat("")) : undefined;
    if (owner) lchownSync(draft, owner.uid, owner.gid);
    if (to.kind !== "symlink") chmodSync(draft, to.mode);
  }
}

export function place({ root, workFolder, steps }: Placement, host: HostTree): void {
  for (const [index, { path, from, to }] of steps.entries()) {
    const target = onDisk(root, path);
    const hasChanged = from ? host.hasChanged(path) : statIfPresent(target) !== undefined;
    if (hasChanged || !hasRealParent(root, path) || (from?.kind === "directory" && !isEmpty(root, path))) {
      throw new CordonError(`${printable(path)} changed while it was being written.`, {
        remedy: "Try again.",
        exitCode: 1,
      });
    }
    if (from) renameSync(target, `${workFolder}/old-${index}`);
    if (to) renameSync(`${workFolder}/new-${index}`, target);
  }
}

/** Takes back the steps that were placed. It can be interrupted and run again. Returns notes for the person. */
export function takeBack({ root, workFolder, steps }: Placement): string[] {
  const notes: string[] = [];
  if (!statIfPresent(workFolder)) return notes;
  for (const [index, { path, to }] of [...steps.entries()].reverse()) {
    const [target, fresh, old] = [onDisk(root, path), `${workFolder}/new-${index}`, `${workFolder}/old-${index}`];
    const isReachable = hasRealParent(root, path);
    if (to && isReachable && !statIfPresent(fresh) && stillIs(root, path, to)) renameSync(target, fresh);
    const original = statIfPresent(old);
    if (!original) continue;
    if (isReachable && !statIfPresent(target)) {
      renameSync(old, target);
    } else if (!original.isDirectory()) {
      const kept = `${root}/cordon-original-${Date.now()}-${index}`;
      renameSync(old, kept);
      notes.push(`${path} was edited since, and stays as it is. What it held before the apply is in ${kept}`);
    }
  }
  return notes;
}

function writeDraft(path: string, chunks: Iterable<Buffer>, flush: boolean): void {
  const descriptor = openSync(path, "wx", 0o600);
  try {
    for (const chunk of chunks) writeFileSync(descriptor, chunk);
    if (flush) fdatasyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

function hasRealParent(root: string, path: string): boolean {
  const parent = joined(root, parentOf(path));
  return realPathIfPresent(parent) === parent;
}

function isEmpty(root: string, path: string): boolean {
  return namesIn(joined(root, path)).length === 0;
}

function stillIs(root: string, path: string, version: Version): boolean {
  const file = onDisk(root, path);
  const stats = statIfPresent(file);
  if (version.kind === "directory") return stats?.isDirectory() === true && isEmpty(root, path);
  if (version.kind === "symlink") {
    return stats?.isSymbolicLink() === true && readlinkSync(file, "buffer").equals(pathToBytes(version.target));
  }
  if (!stats?.isFile() || stats.size !== version.size) return false;
  const digest = createHash("sha256");
  for (const chunk of fileChunks(file, stats.size)) digest.update(chunk);
  return digest.digest("base64url") === version.hash;
}
