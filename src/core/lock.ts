import { readlinkSync, symlinkSync } from "node:fs";
import { errorCode } from "./errors.ts";
import { removeIfPresent } from "./files.ts";
import { isAlive, ownIdentity } from "./process-identity.ts";
import { pollFor } from "./wait.ts";

/** Takes a lock unless a live process holds it. The lock is a symbolic link to its holder's identity. */
export function tryLock(path: string): boolean {
  try {
    symlinkSync(ownIdentity(), path);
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
  removeIfPresent(path);
}

/** Removes a lock whose holder has died. */
export function clearIfStale(path: string): void {
  const holder = holderOf(path);
  if (holder !== undefined && !isAlive(holder) && tryLock(path)) unlock(path);
}

/** Waits for the lock, and holds it while `work` runs. */
export async function withLock<T>(path: string, work: () => Promise<T>): Promise<T> {
  await pollFor(() => tryLock(path));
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
