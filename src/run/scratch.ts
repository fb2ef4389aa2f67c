import { renameSync } from "node:fs";
import { join } from "node:path";

/** The sandbox's raw writes. While this folder exists, the stored change set may be behind it. */
export function scratchOf(runFolder: string): string {
  return join(runFolder, "stage");
}

/** Held by whoever has them mounted after the run's end. */
export function exportLockOf(runFolder: string): string {
  return join(runFolder, "export.lock");
}

/** There only if those writes are on a guest's disk. */
export function vmFileOf(runFolder: string): string {
  return join(scratchOf(runFolder), "vm.json");
}

/** There only if those writes are on a worker. */
export function podFileOf(runFolder: string): string {
  return join(scratchOf(runFolder), "pod.json");
}

/** There if a worker went before the run's last changes were stored. */
export function lossFileOf(runFolder: string): string {
  return join(runFolder, "files-lost");
}

/** The scratch folder, once exported. Renaming it first keeps a half-deleted one from ever being exported. */
export function spentScratchOf(runFolder: string): string {
  return join(runFolder, "stage.spent");
}

/** Returns the new path. */
export function retireScratch(runFolder: string): string {
  renameSync(scratchOf(runFolder), spentScratchOf(runFolder));
  return spentScratchOf(runFolder);
}
