import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";

export function journalFolder(stateDir: string): string {
  return join(stateDir, "applies");
}

/** Finishes or rolls back each apply or undo whose process died, and says what it did. */
export async function recoverApplies(stateDir: string): Promise<string[]> {
  const folder = journalFolder(stateDir);
  const names = existsSync(folder) ? readdirSync(folder) : [];
  if (names.length === 0) return [];
  return (await import("./apply/journal.ts")).recoverAll(folder, names);
}
