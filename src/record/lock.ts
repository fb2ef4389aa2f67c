import { readlinkSync, symlinkSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { errorCode } from "../core/errors.ts";
import { isAlive, processIdentity } from "../core/process-identity.ts";

/**
 * Makes this process a record's only writer. Returns the release, or undefined while another holds it.
 * A lock is a link that names its owner. A dead owner's is never removed, which two processes could not do
 * safely; the next number takes its place.
 */
export function tryLock(runFolder: string): (() => void) | undefined {
  const self = processIdentity(process.pid) ?? String(process.pid);
  for (let number = 0; ; number++) {
    const lock = join(runFolder, `record.lock.${number}`);
    try {
      symlinkSync(self, lock);
      return () => release(lock);
    } catch (error) {
      if (errorCode(error) !== "EEXIST") throw error;
    }
    const owner = ownerOf(lock);
    // Looking again tells an owner that died from one that let go and then exited.
    if (owner === undefined || isAlive(owner) || ownerOf(lock) !== owner) return undefined;
  }
}

function ownerOf(lock: string): string | undefined {
  try {
    return readlinkSync(lock);
  } catch (error) {
    if (errorCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

function release(lock: string): void {
  try {
    unlinkSync(lock);
  } catch (error) {
    if (errorCode(error) !== "ENOENT") throw error;
  }
}
