import { join } from "node:path";
import * as lock from "../core/lock.ts";

/** Makes this process a record's only writer. Returns the release, or undefined while another holds it. */
export function tryLock(runFolder: string): (() => void) | undefined {
  const path = join(runFolder, "record.lock");
  return lock.tryLock(path) ? () => lock.unlock(path) : undefined;
}
