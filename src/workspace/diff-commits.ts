import { mkdtempSync, rmSync } from "node:fs";
import { draftOf } from "../core/files.ts";
import { quarantine } from "./apply/quarantine.ts";
import { readStart } from "./begin.ts";
import { readPending } from "./diff.ts";
import { changesPath } from "./stored.ts";

const SHOW_EACH = ["diff-tree", "--stdin", "--pretty=fuller", "--always", "--root", "--cc", "--ignore-submodules=none"];

/** Each commit that an apply would bring, oldest first, with its patch. History can hold what the final files do not. */
export async function* diffCommits(runFolder: string): AsyncGenerator<Buffer> {
  const { searchPath } = readStart(runFolder);
  for (const pending of readPending(runFolder, {}).repositories) {
    const scratch = mkdtempSync(draftOf(changesPath(runFolder, "commits")));
    try {
      const { git, commits } = quarantine(
        pending,
        pending.pack && changesPath(runFolder, pending.pack),
        scratch,
        searchPath,
      );
      yield git.bytes(SHOW_EACH, {
        input: commits
          .toReversed()
          .map((commit) => `${commit}\n`)
          .join(""),
      });
    } finally {
      rmSync(scratch, { recursive: true, force: true });
    }
  }
}
