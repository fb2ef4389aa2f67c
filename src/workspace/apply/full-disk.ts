import { errorMessage } from "../../core/errors.ts";
import { freeSpace } from "../../core/files.ts";
import { OUT_OF_SPACE } from "../git/host-git.ts";

/** Git removes what it could not finish, so a disk that was full has a little room again. */
const NEXT_TO_NOTHING = 64 * 1024;

/** If a full disk is what made a write fail: which one, and what to do. Git does not always give a reason. */
export function fullDiskRemedy(error: unknown, folders: string[]): string | undefined {
  const fullest = folders.map((folder) => ({ folder, room: roomIn(folder) })).sort((a, b) => a.room - b.room)[0];
  const message = errorMessage(error);
  if (!fullest || !(OUT_OF_SPACE.test(message) || (/^git /.test(message) && fullest.room < NEXT_TO_NOTHING)))
    return undefined;
  return `The disk that holds ${fullest.folder} is full. Free some space, then try again.`;
}

function roomIn(folder: string): number {
  try {
    return freeSpace(folder);
  } catch {
    return Infinity;
  }
}
