import { type SpawnSyncReturns, spawnSync } from "node:child_process";
import { CordonError, errorCode } from "../../core/errors.ts";
import { pathFromBytes, pathToBytes } from "../../core/path-bytes.ts";
import { parentSetting } from "./orphans.ts";
import type { Repository } from "./repository.ts";

/** A small pack can expand to a history without end. */
const TIME_LIMIT_MS = 10 * 60_000;
const NO_PROGRAMS = ["core.hooksPath=/dev/null", "core.fsmonitor=", "core.splitIndex=false", "gc.auto=0"];

/** As git and Node put it. */
export const OUT_OF_SPACE: RegExp = /no space left on device|quota exceeded|out of diskspace/i;

export interface GitOptions {
  /** Bytes, or an open file to read them from. */
  input?: string | Buffer | number;
  env?: Record<string, string>;
  detached?: boolean;
}

/** Runs git's plumbing on the host with no hook, monitor, filter, transport or user configuration. */
export class HostGit {
  private readonly env: Record<string, string>;
  private readonly cwd: string;

  /** Without a repository, git finds none. */
  constructor(searchPath: string, repository?: Repository, env: Record<string, string> = {}) {
    this.cwd = repository?.workTree ?? "/";
    this.env = {
      PATH: searchPath,
      LC_ALL: "C",
      GIT_DIR: repository?.gitDir ?? "/dev/null",
      ...(repository && { GIT_WORK_TREE: repository.workTree }),
      GIT_CONFIG_NOSYSTEM: "1",
      GIT_ALLOW_PROTOCOL: "",
      GIT_NO_LAZY_FETCH: "1",
      GIT_NO_REPLACE_OBJECTS: "1",
      GIT_OPTIONAL_LOCKS: "0",
      ...env,
    };
  }

  spawn(args: string[], { input, env, detached }: GitOptions = {}): SpawnSyncReturns<Buffer> {
    const settings = [...NO_PROGRAMS, parentSetting()];
    const result = spawnSync("git", [...settings.flatMap((setting) => ["-c", setting]), ...args], {
      cwd: this.cwd,
      env: { ...this.env, ...env },
      maxBuffer: 2 ** 30,
      timeout: TIME_LIMIT_MS,
      ...(detached && { detached }),
      ...(typeof input === "number" ? { stdio: [input, "pipe", "pipe"] } : { input: input ?? "" }),
    });
    if (!result.error || errorCode(result.error) === "EPIPE") return result;
    throw new CordonError(`Cannot run git: ${result.error.message}`, {
      remedy: errorCode(result.error) === "ENOENT" ? "Check that git is installed and on PATH." : undefined,
      cause: result.error,
    });
  }

  bytes(args: string[], options?: GitOptions): Buffer {
    const result = this.spawn(args, options);
    if (result.status === 0) return result.stdout;
    const reason = result.stderr.toString().trim().slice(0, 1000);
    const remedy = OUT_OF_SPACE.test(reason) ? "The disk is full. Free some space, then try again." : undefined;
    throw new CordonError(`git ${args[0]} failed: ${reason}`, { remedy });
  }

  /** For a command that takes git's locks. In a session of its own, a kill of our process group leaves none behind. */
  write(args: string[], options?: GitOptions): void {
    this.bytes(args, { ...options, detached: true });
  }

  text(args: string[], options?: GitOptions): string {
    return this.bytes(args, options).toString().trim();
  }

  /** Undefined if git says no. */
  attempt(args: string[], options?: GitOptions): string | undefined {
    const result = this.spawn(args, options);
    return result.status === 0 ? result.stdout.toString().trim() : undefined;
  }

  /** The output of a command that was given `-z`. */
  fields(args: string[], options?: GitOptions): string[] {
    return splitFields(this.bytes(args, options));
  }

  /** The same, for a question that may go unanswered because git is missing or the repository is broken. */
  fieldsIfAny(args: string[]): string[] {
    try {
      return this.fields(args);
    } catch (error) {
      if (error instanceof CordonError) return [];
      throw error;
    }
  }

  /** Writing an index can read work tree files, so each filter that the repository defines is emptied first. */
  updateIndex(args: string[], entries: { path: string; info?: string }[], env: Record<string, string> = {}): void {
    const names = this.fields(["config", "-z", "--name-only", "--list"]).filter((name) => name.startsWith("filter."));
    const emptied = names.flatMap((name, index) => [
      [`GIT_CONFIG_KEY_${index}`, name],
      [`GIT_CONFIG_VALUE_${index}`, ""],
    ]);
    // With quotes, git refuses a line that a kill has cut short, where it would take half a path for a whole one.
    const lines = entries.map(({ path, info }) => `${info ? `${info}\t` : ""}${quotedForGit(path)}\n`);
    this.write(["update-index", ...args], {
      input: Buffer.concat(lines.map((line) => pathToBytes(line))),
      env: { ...env, ...Object.fromEntries(emptied), GIT_CONFIG_COUNT: String(names.length) },
    });
  }
}

export function quotedForGit(path: string): string {
  return `"${path.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}

export function splitFields(output: Buffer): string[] {
  const fields: string[] = [];
  for (let at = 0, end = output.indexOf(0); end >= 0; at = end + 1, end = output.indexOf(0, at)) {
    fields.push(pathFromBytes(output.subarray(at, end)));
  }
  return fields;
}
