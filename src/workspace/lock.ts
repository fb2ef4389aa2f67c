import { errorCode } from "../core/errors.ts";
import { tryLock, unlock } from "../core/lock.ts";
import { pollFor } from "../core/wait.ts";
import { changesPath } from "./stored.ts";

/** Runs `work` while nothing else exports, applies, restores or removes this run's files. They may be gone by then. */
export async function withRunLock<T>(runFolder: string, work: () => Promise<T>): Promise<T> {
  const path = changesPath(runFolder, "lock");
  try {
    await pollFor(() => tryLock(path));
  } catch (error) {
    if (errorCode(error) !== "ENOENT") throw error;
    return work();
  }
  try {
    return await work();
  } finally {
    unlock(path);
  }
}
