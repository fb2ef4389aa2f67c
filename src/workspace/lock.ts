import { withLock } from "../core/lock.ts";
import { changesPath } from "./stored.ts";

/** Runs `work` while nothing else exports, applies or restores this run. */
export function withRunLock<T>(runFolder: string, work: () => Promise<T>): Promise<T> {
  return withLock(changesPath(runFolder, "lock"), work);
}
