import { readlinkSync, rmSync, symlinkSync } from "node:fs";
import { errorCode } from "../core/errors.ts";
import { isAlive, processIdentity } from "../core/process-identity.ts";
import { changesPath } from "./stored.ts";

const RETRY_MS = 20;

/** Takes a lock unless a live process holds it. The lock is a symbolic link to its holder's identity. */
export function tryLock(path: string): boolean {
  try {
    symlinkSync(processIdentity(process.pid) ?? String(process.pid), path);
    return true;
  } catch (error) {
    if (errorCode(error) !== "EEXIST") throw error;
  }
  const holder = holderOf(path);
  // Clearing a dead holder's lock takes a lock too, or the slower of two processes would clear the faster one's.
  if (holder === undefined || isAlive(holder) || !tryLock(`${path}+`)) return false;
  if (holderOf(path) === holder) unlock(path);
  unlock(`${path}+`);
  return tryLock(path);
}

export function unlock(path: string): void {
  rmSync(path, { force: true });
}

/** Runs `work` while nothing else exports, applies or restores this run. */
export async function withRunLock<T>(runFolder: string, work: () => Promise<T>): Promise<T> {
  const path = changesPath(runFolder, "lock");
  while (!tryLock(path)) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  try {
    return await work();
  } finally {
    unlock(path);
  }
}

function holderOf(path: string): string | undefined {
  try {
    return readlinkSync(path);
  } catch (error) {
    if (errorCode(error) === "ENOENT") return undefined;
    throw error;
  }
}
