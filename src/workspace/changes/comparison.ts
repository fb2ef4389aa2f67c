import { errorCode } from "../../core/errors.ts";
import type { Start } from "../begin.ts";
import { byPath, isCovered, parentOf } from "../paths.ts";
import { type Change, type ChangeSet, isSame, putOffInProject, type Version } from "./change-set.ts";
import { Contents } from "./contents.ts";
import { GitBase } from "./git-base.ts";
import { isGitPath } from "./git-folders.ts";
import { HostTree } from "./host-tree.ts";
import type { Intake, SoundEntry } from "./intake.ts";
import { type Ledger, takenVersions } from "./ledger.ts";
import { MovedFolders } from "./moved-folders.ts";

type Base = Pick<Change, "before" | "baseless" | "baseCommit" | "inherited">;

/** Turns what the sandbox wrote in the project into changes, each with the original that it started from. */
export class Comparison {
  readonly contents: Contents;
  readonly host: HostTree;
  private readonly start: Start;
  private readonly intake: Intake;
  private readonly gitBase: GitBase;
  private readonly movedFolders: MovedFolders;
  private readonly previous: Map<string, Change>;
  private readonly taken: Map<string, Version | undefined>;
  private readonly untouchable: Set<string>;
  private readonly changes: Map<string, Change> = new Map();
  /** Paths below which the sandbox sees nothing of the host's. */
  private readonly cleared: Set<string> = new Set();
  private readonly changedFolders: Map<string, boolean> = new Map();

  constructor(runFolder: string, start: Start, previous: ChangeSet, ledger: Ledger, intake: Intake) {
    this.start = start;
    this.intake = intake;
    this.contents = new Contents(runFolder, previous.changes);
    this.host = new HostTree(start.base ?? start.root);
    this.gitBase = new GitBase(start, this.contents);
    this.movedFolders = new MovedFolders(runFolder, start, this.host, putOffInProject(previous));
    this.previous = new Map(previous.changes.map((change) => [change.path, change]));
    this.taken = takenVersions(ledger);
    this.untouchable = new Set([...start.hidden, ...previous.unseen]);
  }

  async add(entry: SoundEntry): Promise<void> {
    const { path } = entry;
    const change: Change = { path };
    if (entry.kind === "file") {
      const { content, mode } = entry;
      change.after = Array.isArray(content)
        ? this.contents.add(content, mode)
        : await this.contents.addStream(content, mode);
      change.mtimeMs = entry.mtimeMs;
    } else if (entry.kind === "symlink") {
      change.after = { kind: "symlink", target: entry.target };
    } else if (entry.kind === "directory") {
      change.after = { kind: "directory", mode: entry.mode };
    }
    this.changes.set(path, change);
    if (entry.kind !== "directory" || entry.opaque) this.cleared.add(path);
  }

  /** `refused`: paths that the sandbox has something at, though it was not exported. */
  finish(refused: ReadonlySet<string>): Change[] {
    const written = new Set(this.changes.keys());
    for (const path of this.cleared) this.addDeletionsBelow(path, refused);
    // An applied deletion has left nothing on the host to find, and an undo needs its original again.
    // Nor does the deletion of what an earlier run added leave a trace, though the host may yet apply that run.
    for (const { path, before, inherited } of this.previous.values()) {
      const isGone = isCovered(path, this.cleared) || (inherited && !before && !isCovered(path, this.untouchable));
      if (!this.changes.has(path) && isGone && !isCovered(path, refused)) {
        this.changes.set(path, { path });
      }
    }
    const changes: Change[] = [];
    const holdsKept = new Set<string>();
    // Deepest first, so that a folder is judged after what it holds.
    for (const change of [...this.changes.values()].sort(byPath).reverse()) {
      const { path, after } = change;
      const base = this.baseOf(path, after);
      const isUnseen = base?.baseless && !written.has(path);
      if (isUnseen) this.intake.leaveOut(path, "it was made or changed on the host during the run, so it is kept");
      const staysAsFolder = !after && (holdsKept.has(path) || this.holdsUntouchable(path));
      if (!base || isUnseen || staysAsFolder) holdsKept.add(parentOf(path));
      else changes.push(Object.assign(change, base));
    }
    return changes.reverse();
  }

  private addDeletionsBelow(folder: string, refused: ReadonlySet<string>): void {
    for (const path of this.childrenOf(folder)) {
      if (this.isUntouchable(path) || refused.has(path)) continue;
      if (!this.changes.has(path)) this.changes.set(path, { path });
      if (!this.cleared.has(path)) this.addDeletionsBelow(path, refused);
    }
  }

  private childrenOf(folder: string): string[] {
    try {
      return this.host.children(folder);
    } catch (error) {
      if (errorCode(error) === "EACCES") return [];
      throw error;
    }
  }

  private isUntouchable(path: string): boolean {
    return this.untouchable.has(path) || isGitPath(this.start, path);
  }

  private holdsUntouchable(folder: string): boolean {
    return this.childrenOf(folder).some((path) => this.isUntouchable(path));
  }

  /** Undefined for a path that cannot be changed. */
  private baseOf(path: string, after: Version | undefined): Base | undefined {
    const previous = this.previous.get(path);
    if (previous) {
      const { before, baseless, baseCommit, inherited } = previous;
      return { before, baseless, baseCommit, inherited };
    }
    if (this.taken.has(path)) return { before: this.taken.get(path) };
    try {
      if (!this.host.isSpecial(path)) return this.findBase(path, after);
      this.intake.leaveOut(path, "the host has a socket, FIFO or device there");
    } catch (error) {
      if (errorCode(error) !== "EACCES" && errorCode(error) !== "ENOENT") throw error;
      this.intake.leaveOut(path, "the host's copy cannot be read");
    }
    return undefined;
  }

  private findBase(path: string, after: Version | undefined): Base {
    const onHost = this.host.save(path, this.contents);
    if (onHost?.kind === "directory" || isSame(onHost, after) || !this.changedDuringRun(path))
      return { before: onHost };
    if (!onHost && after?.kind === "directory") return {};
    const committed = this.gitBase.versionOf(path, [onHost, after]);
    // With nothing on the host, the committed file inside is more likely restored than left over.
    if (!onHost) return isSame(committed, after) ? {} : { before: committed };
    return committed ? { before: committed } : { before: onHost, baseless: true };
  }

  /** For a path that is absent, its nearest folder tells whether it may have been deleted. */
  private changedDuringRun(path: string): boolean {
    if (isCovered(path, this.untouchable)) return true;
    // It never changes, but a copy of it has later times.
    if (this.start.base) return false;
    const stats = this.host.stat(path);
    if (stats) return Math.floor(stats.ctimeMs) > this.start.startedAtMs || this.movedFolders.hold(path);
    if (path === "") return false;
    const folder = parentOf(path);
    if (!this.changedFolders.has(folder)) this.changedFolders.set(folder, this.changedDuringRun(folder));
    return this.changedFolders.get(folder) === true;
  }
}
