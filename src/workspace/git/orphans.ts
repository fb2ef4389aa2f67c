// A git that Cordon started goes on when Cordon is killed. What it still writes must not cross the recovery.
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { isAlive, ownIdentity } from "../../core/process-identity.ts";
import { pollFor } from "../../core/wait.ts";

const PARENT = "cordon.parent=";
/** One that takes longer holds git's own lock, which stops the recovery in its turn. */
const LONGEST_WAIT_MS = 30_000;

/** A setting that means nothing to git, and shows in its command line. */
export function parentSetting(): string {
  return PARENT + ownIdentity();
}

export async function awaitOrphanedGits(): Promise<void> {
  const orphans = readdirSync("/proc").filter((name) => /^\d+$/.test(name) && isOrphanedGit(name));
  await pollFor(() => !orphans.some(isOrphanedGit), LONGEST_WAIT_MS);
}

function isOrphanedGit(pid: string): boolean {
  try {
    const words = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
    const parent = words.find((word) => word.startsWith(PARENT))?.slice(PARENT.length);
    // A workload can give itself any command line, but not our namespace.
    return (
      parent !== undefined &&
      !isAlive(parent) &&
      readlinkSync(`/proc/${pid}/ns/pid`) === readlinkSync("/proc/self/ns/pid")
    );
  } catch {
    return false;
  }
}
