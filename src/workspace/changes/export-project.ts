import type { StagedFiles, TreeEntry } from "../../core/tree.ts";
import type { Start } from "../begin.ts";
import { isCovered, joined, parentOf } from "../paths.ts";
import { PROJECT_STAGE } from "../plan.ts";
import type { Change, ChangeSet } from "./change-set.ts";
import type { Comparison } from "./comparison.ts";
import { isGitPath, watchedRepositories } from "./git-folders.ts";
import type { Intake, SoundEntry } from "./intake.ts";
import type { Ledger } from "./ledger.ts";

/** One export under way. */
export interface Export {
  runFolder: string;
  files: StagedFiles;
  start: Start;
  previous: ChangeSet;
  ledger: Ledger;
  intake: Intake;
}

/** The changes among the project's entries. The rest goes to the intake. */
export async function exportProject(
  { runFolder, files, start, previous, ledger, intake }: Export,
  entries: AsyncIterable<TreeEntry>,
): Promise<Change[]> {
  const hidden = new Set(start.hidden);
  const unknown = new Set<string>();
  const check = intake.checker(PROJECT_STAGE, (path, reason) => {
    unknown.add(path);
    if (!isGitPath(start, path)) intake.leaveOut(path, reason);
  });
  // Most commands change no file, and need none of this code.
  const compare = async (): Promise<Comparison> =>
    new (await import("./comparison.ts")).Comparison(runFolder, start, previous, ledger, intake);
  let comparison = previous.changes.some(({ inherited }) => inherited) ? await compare() : undefined;
  try {
    for await (const given of entries) {
      const entry = check(given);
      if (!entry) continue;
      if (entry.kind === "directory" && entry.isPutOff) unknown.add(entry.path);
      if (isGitPath(start, entry.path)) {
        noteGitPath(entry, start, intake);
        await intake.carry(PROJECT_STAGE, entry);
      } else if (isCovered(entry.path, hidden)) {
        if (!isCovered(parentOf(entry.path), hidden))
          intake.leaveOut(entry.path, "it is hidden, so it is never applied");
        await intake.carry(PROJECT_STAGE, entry);
      } else {
        comparison ??= await compare();
        await comparison.add(entry);
      }
    }
    if (!comparison) return [];
    const changes = comparison.finish(unknown);
    const { classify } = await import("./classify.ts");
    await classify(changes, comparison, start, { files, carried: intake.carried });
    comparison.contents.flush();
    return changes;
  } finally {
    comparison?.contents.abandon();
  }
}

/** Reports the writes to git's own paths that a person could expect to come home. */
function noteGitPath(entry: SoundEntry, start: Start, intake: Intake): void {
  const { path } = entry;
  if (entry.kind !== "directory" && /(^|\/)\.git\/hooks\/(?!.*\.sample$)/s.test(path)) {
    intake.leaveOut(path, "git hooks are never applied");
  } else if (!isGitPath(start, parentOf(path))) {
    const isWatched = watchedRepositories(start).some(({ workTree, commonDir }) =>
      [commonDir, `${workTree}/.git`].includes(joined(start.root, path)),
    );
    if (!isWatched && !start.base) intake.leaveOut(path, "git's own folders are never applied");
  }
}
