import { chmodSync, existsSync, mkdirSync, readdirSync, realpathSync, renameSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { CordonError, errorCode, errorMessage } from "../core/errors.ts";
import type { EndReason } from "../core/event.ts";
import { isWithin, readTextIfPresent, writeWhole } from "../core/files.ts";
import type { Policy } from "../core/policy.ts";
import { isAlive, ownIdentity } from "../core/process-identity.ts";
import { listed } from "../core/text.ts";
import { clearStarting, markAtWork, markStarting, removalPath } from "./marks.ts";

const RUN_FORMAT = 1;
export const RUN_ID = /^[0-9a-f]{12}$/;

/** `runs/<id>/run.json`: what is needed to find and list a run. The record is the account of what it did. */
export interface RunInfo {
  version: typeof RUN_FORMAT;
  id: string;
  name?: string;
  project: string;
  argv: string[];
  startedAt: string;
  from?: string;
  /** The name of its agent's preset. */
  agent?: string;
  user?: string;
  /** Where commands start, if not in `project`. */
  cwd?: string;
  tags?: Record<string, string>;
  expiresAt?: string;
  /** Set if the workspace is the sandbox's own. `project` is then a path that exists only inside. */
  own?: OwnWorkspace;
  /** Started ahead of time, and nobody's yet. */
  isWarm?: boolean;
  /** The supervisor's process identity. */
  supervisor: string;
  end?: { at: string; exitCode: number; reason: EndReason };
  /** Its `end` was written by someone who never saw it end. */
  isInterrupted?: boolean;
  /** Set once `rm` has taken the run out of the listings; its record stays. */
  removed?: boolean;
}

export interface OwnWorkspace {
  /** The id of its first files. With none, it began empty. */
  base?: string;
  /** Whether its files are deleted when it stops. */
  isEphemeral?: boolean;
}

export type RunState = "running" | "finished" | "unfinished";

export function runState(run: RunInfo): RunState {
  if (run.end) return "finished";
  return isAlive(run.supervisor) ? "running" : "unfinished";
}

/** For a run that starts now. */
export function timesOf({ limits: { time } }: Policy): Pick<RunInfo, "startedAt" | "expiresAt"> {
  const now = Date.now();
  return { startedAt: new Date(now).toISOString(), expiresAt: time ? new Date(now + time).toISOString() : undefined };
}

/** The runs in one state folder. */
export class RunStore {
  readonly stateDir: string;

  constructor(stateDir: string) {
    this.stateDir = stateDir;
  }

  folderOf(id: string): string {
    return join(this.stateDir, "runs", id);
  }

  /** Makes the state folder, private to its owner and apart from the project. */
  prepare(project?: string): void {
    const real = realPathSoFar(this.stateDir);
    if (project && (isWithin(real, project) || isWithin(project, join(real, "runs")))) {
      throw new CordonError(`Cordon's state (${this.stateDir}) and the project (${project}) must lie apart.`, {
        remedy: "Set CORDON_HOME to a folder outside the project.",
      });
    }
    try {
      for (const name of ["runs", "live", "busy"])
        mkdirSync(join(this.stateDir, name), { recursive: true, mode: 0o700 });
      if (statSync(this.stateDir).mode & 0o077) chmodSync(this.stateDir, 0o700);
    } catch (cause) {
      throw new CordonError(`Cannot use ${this.stateDir} for Cordon's state: ${errorMessage(cause)}`, {
        remedy: "Set CORDON_HOME to a folder that you own, on a disk with free space.",
        cause,
      });
    }
    markAtWork(this.stateDir);
  }

  /** Until `markStarted`, a run that this process supervises lasts no longer than the process. */
  create(fields: Omit<RunInfo, "version" | "id">): RunInfo {
    for (;;) {
      // An id is a handle, not a secret, and loading node:crypto would delay the sandbox's start.
      const id = Math.floor(Math.random() * 2 ** 48)
        .toString(16)
        .padStart(12, "0");
      if (existsSync(this.folderOf(id))) continue;
      const run: RunInfo = { version: RUN_FORMAT, id, ...fields };
      try {
        if (run.supervisor === ownIdentity()) markStarting(this.stateDir, id);
        mkdirSync(this.folderOf(id), { mode: 0o700 });
        this.save(run);
        return run;
      } catch (error) {
        this.remove(id);
        throw error;
      }
    }
  }

  markStarted(id: string): void {
    clearStarting(this.stateDir, id);
  }

  /** Deletes all of a run whose scratch folder is gone. */
  remove(id: string): void {
    let path = removalPath(this.stateDir, id);
    try {
      renameSync(this.folderOf(id), path);
    } catch {
      // A full disk can refuse even a rename, and this is how room is made.
      path = this.folderOf(id);
    }
    rmSync(path, { recursive: true, force: true });
    clearStarting(this.stateDir, id);
  }

  save(run: RunInfo): void {
    writeWhole(join(this.folderOf(run.id), "run.json"), JSON.stringify(run));
  }

  /** Undefined for a folder whose run never got as far as being described. */
  read(id: string): RunInfo | undefined {
    return RunStore.readFolder(this.folderOf(id));
  }

  static readFolder(folder: string): RunInfo | undefined {
    const text = readTextIfPresent(join(folder, "run.json"));
    try {
      return text === undefined ? undefined : (JSON.parse(text) as RunInfo);
    } catch {
      return undefined;
    }
  }

  /** Newest first, removed runs included. */
  list({ warm = false } = {}): RunInfo[] {
    return this.ids()
      .flatMap((id) => this.read(id) ?? [])
      .filter((run) => warm || !run.isWarm)
      .sort((a, b) => b.startedAt.localeCompare(a.startedAt));
  }

  /** The newest run with this name, or the one whose id starts with it. */
  find(reference: string): RunInfo {
    const exact = RUN_ID.test(reference) ? this.read(reference) : undefined;
    if (exact && !exact.isWarm) return readable(exact);
    const runs = this.list();
    const named = runs.filter((run) => run.name === reference);
    const byId = reference === "" ? [] : runs.filter((run) => run.id.startsWith(reference));
    const found = named.find((run) => !run.removed) ?? named[0] ?? (byId.length === 1 ? byId[0] : undefined);
    if (found) return readable(found);
    if (byId.length > 1) {
      throw new CordonError(`"${reference}" could mean ${listed(byId.map((run) => run.id))}.`, {
        remedy: "Give more of the id.",
        code: "not_found",
      });
    }
    throw new CordonError(`There is no run "${reference}".`, {
      remedy: "List the runs with: cordon ls --all",
      code: "not_found",
    });
  }

  latest(project: string, accept: (run: RunInfo) => boolean = () => true): RunInfo | undefined {
    const found = this.list().find((run) => run.project === project && !run.own && !run.removed && accept(run));
    return found && readable(found);
  }

  private ids(): string[] {
    try {
      return readdirSync(join(this.stateDir, "runs"));
    } catch (error) {
      if (errorCode(error) === "ENOENT") return [];
      throw error;
    }
  }
}

function readable(run: RunInfo): RunInfo {
  if (run.version === RUN_FORMAT) return run;
  throw new CordonError(`Run ${run.id} was stored by a newer Cordon (format ${run.version}).`, {
    remedy: "Upgrade Cordon to open it.",
  });
}

function realPathSoFar(path: string): string {
  return existsSync(path) ? realpathSync.native(path) : join(realPathSoFar(dirname(path)), basename(path));
}
