import type { StagedFiles } from "../../core/tree.ts";
import type { Start } from "../begin.ts";
import { HostGit, splitFields } from "../git/host-git.ts";
import { below, joined, parentOf, readRegularFile } from "../paths.ts";
import { type Pattern, parseIgnoreFile, verdict } from "../patterns.ts";
import { type Carried, type Change, isFolderChange } from "./change-set.ts";
import type { Comparison } from "./comparison.ts";
import { watchedRepositories, wroteInGitFolder } from "./git-folders.ts";
import { SandboxGit } from "./sandbox-git.ts";

const MAX_IGNORE_FILE_BYTES = 256 << 10;

/** The patterns of one ignore file, and the folder that they are relative to. */
type Source = [folder: string, patterns: Pattern[]];

/** Marks the changes that git would ignore. The sandbox may have written the ignore files, so git is not asked. */
export async function markIgnored(
  changes: Change[],
  comparison: Comparison,
  start: Start,
  inside: { files: StagedFiles; carried: Carried[] },
): Promise<void> {
  const rules = new IgnoreRules(changes, comparison, start);
  const candidates = changes.filter(({ path, before, after }) =>
    rules.ignores(path, (after ?? before)?.kind === "directory"),
  );
  if (candidates.length === 0) return;
  const tracked = new Set<string>();
  for (const repository of watchedRepositories(start)) {
    const listing = ["ls-files", "-z"];
    const onHost = start.repositories.includes(repository)
      ? new HostGit(start.searchPath, repository).fieldsIfAny(listing)
      : [];
    const added = wroteInGitFolder(start, inside.carried, repository, /^index$/)
      ? await new SandboxGit(inside.files, repository).bytes(listing)
      : undefined;
    const folder = below(repository.workTree, start.root);
    for (const path of [...onHost, ...(added ? splitFields(added) : [])]) {
      for (let at = joined(folder, path); at !== "" && !tracked.has(at); at = parentOf(at)) tracked.add(at);
    }
  }
  for (const change of candidates) if (!tracked.has(change.path)) change.ignored = true;
  markFoldersOfIgnored(changes);
}

/** A folder that holds only ignored changes, such as a virtualenv with its own ignore file, goes with them. */
function markFoldersOfIgnored(changes: Change[]): void {
  const holdsOnlyIgnored = new Map<string, boolean>();
  for (const change of changes.toReversed()) {
    if (isFolderChange(change) && holdsOnlyIgnored.get(change.path)) change.ignored = true;
    const parent = parentOf(change.path);
    holdsOnlyIgnored.set(parent, change.ignored === true && holdsOnlyIgnored.get(parent) !== false);
  }
}

class IgnoreRules {
  private readonly ignoreFiles: Map<string, Change>;
  private readonly comparison: Comparison;
  private readonly start: Start;
  /** By folder: the sources in force in it, weakest first, or null if the folder is ignored. */
  private readonly sources: Map<string, Source[] | null> = new Map();

  constructor(changes: Change[], comparison: Comparison, start: Start) {
    this.ignoreFiles = new Map(changes.filter(({ path }) => path.endsWith(".gitignore")).map((it) => [it.path, it]));
    this.comparison = comparison;
    this.start = start;
  }

  ignores(path: string, isFolder: boolean): boolean {
    return excludes(this.sourcesIn(parentOf(path)), path, isFolder);
  }

  private sourcesIn(folder: string): Source[] | null {
    let sources = this.sources.get(folder);
    if (sources === undefined) {
      const inherited = this.inherited(folder);
      sources = inherited && [...inherited, [folder, parseIgnoreFile(this.ignoreText(folder))]];
      this.sources.set(folder, sources);
    }
    return sources;
  }

  private inherited(folder: string): Source[] | null {
    const { root, repositories } = this.start;
    const repository = repositories.find(({ workTree }) => workTree === joined(root, folder));
    if (repository || folder === "") {
      const own = repository && readRegularFile(`${repository.commonDir}/info/exclude`);
      return [[folder, parseIgnoreFile(`${this.start.excludes}\n${own ?? ""}`)]];
    }
    const outer = this.sourcesIn(parentOf(folder));
    return excludes(outer, folder, true) ? null : outer;
  }

  private ignoreText(folder: string): string {
    const path = joined(folder, ".gitignore");
    const { contents, host } = this.comparison;
    const change = this.ignoreFiles.get(path);
    if (!change) return (host.stat(path)?.isFile() && readRegularFile(joined(host.root, path))) || "";
    // The rules of a deleted folder still say what was ignored in it.
    const version = change.after ?? change.before;
    return version?.kind === "file" && version.size <= MAX_IGNORE_FILE_BYTES ? contents.read(version).toString() : "";
  }
}

function excludes(sources: Source[] | null, path: string, isFolder: boolean): boolean {
  const verdicts = sources?.map(([folder, patterns]) => verdict(patterns, below(path, folder), isFolder));
  return verdicts === undefined || verdicts.findLast((said) => said !== undefined) === true;
}
