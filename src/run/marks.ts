// `busy/` holds what each process has under way, named after that process. The marks of one that has died tell the
// next command that there is something to clear away. They are empty files, which need no room on the disk.
import { closeSync, openSync, readdirSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { removeIfPresent } from "../core/files.ts";
import { isAlive, ownIdentity } from "../core/process-identity.ts";

interface Mark {
  path: string;
  /** The run that was being started, if that is what it marks. */
  starting?: string;
}

const atWork = new Set<string>();

export function busyFolder(stateDir: string): string {
  return join(stateDir, "busy");
}

function ownMark(stateDir: string, ...words: string[]): string {
  return join(busyFolder(stateDir), [ownIdentity(), ...words].join("."));
}

/** Until this process exits in good order. */
export function markAtWork(stateDir: string): void {
  const path = ownMark(stateDir);
  if (atWork.has(path)) return;
  try {
    closeSync(openSync(path, "w", 0o600));
  } catch {
    // With no state folder, or one that cannot be written, there is nothing to leave behind.
    return;
  }
  if (atWork.size === 0) process.once("exit", clearAtWork);
  atWork.add(path);
}

function clearAtWork(): void {
  for (const path of atWork) {
    try {
      unlinkSync(path);
    } catch {
      // The next command sweeps for nothing.
    }
  }
}

/** Should this process die before `clearStarting`, the run is removed, as after any start that fails. */
export function markStarting(stateDir: string, id: string): void {
  closeSync(openSync(ownMark(stateDir, "starting", id), "w", 0o600));
}

export function clearStarting(stateDir: string, id: string): void {
  removeIfPresent(ownMark(stateDir, "starting", id));
}

/** Where to move a run's folder before deleting it, so that it is never seen in part. */
export function removalPath(stateDir: string, id: string): string {
  return ownMark(stateDir, "removing", id);
}

export function marksOfTheDead(stateDir: string): Mark[] {
  let names: string[];
  try {
    names = readdirSync(busyFolder(stateDir));
  } catch {
    return [];
  }
  return names.flatMap((name) => {
    const [owner = "", kind, id] = name.split(".");
    if (!/^\d+:/.test(owner) || owner === ownIdentity() || isAlive(owner)) return [];
    return [{ path: join(busyFolder(stateDir), name), starting: kind === "starting" ? id : undefined }];
  });
}
