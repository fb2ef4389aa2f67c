import { readlinkSync, rmSync, symlinkSync } from "node:fs";
import { errorCode } from "./errors.ts";
import { isAlive, processIdentity } from "./process-identity.ts";

/**
 * Takes a lock between processes. Returns the release, or undefined while another holds it.
 * A lock is a link that names its owner. A dead owner's is never removed, which two processes could not do
 * safely; the next number takes its place.
 */
export function tryLock(path: string): (() => void) | undefined {
  const self = processIdentity(process.pid) ?? String(process.pid);
  for (let number = 0; ; number++) {
    const lock = `${path}.${number}`;
    try {
      symlinkSync(self, lock);
      return () => rmSync(lock, { force: true });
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
