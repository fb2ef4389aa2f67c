/**
 * One path of a tree that enters or leaves a sandbox. `path` is relative and `/`-separated, and a
 * folder comes before what it holds. Bytes that are not UTF-8 are kept as `path-bytes.ts` describes.
 */
export type TreeEntry =
  /**
   * `opaque`: the folder was made anew, so what the host has below it is gone unless it is listed.
   * `isPutOff`: what it holds is not listed, and nor is it known to be opaque.
   */
  | { kind: "directory"; path: string; mode: number; opaque: boolean; isPutOff?: true }
  /** `content` can be read only until the next entry is asked for; what is left unread is skipped. */
  | { kind: "file"; path: string; mode: number; size: number; mtimeMs: number; content: Content }
  | { kind: "symlink"; path: string; target: string }
  /** A file, or a folder with all that it holds. */
  | { kind: "deleted"; path: string }
  /** A socket, FIFO or device, or something too large or too deep to carry. */
  | { kind: "unsupported"; path: string; reason: string };

/** A small file's is a list, since a stream for each would cost more than all else that is done with it. */
export type Content = AsyncIterable<Buffer> | Buffer[];

/** A file that is written now, from memory. */
export function fileEntry(path: string, mode: number, bytes: Buffer): TreeEntry {
  return { kind: "file", path, mode, size: bytes.length, mtimeMs: Date.now(), content: [bytes] };
}

/** One path of the layer that lies over the host's files. A folder comes before what it holds. */
export type MaskEntry =
  | { kind: "directory"; path: string; mode: number }
  /** A file, or a whole folder, that is absent inside. */
  | { kind: "hidden"; path: string }
  /** A stand-in, such as a configuration file without its tokens. */
  | { kind: "file"; path: string; mode: number; content: Buffer };

/** A host folder that appears inside at the same path, with writes kept apart. */
export interface Stage {
  /** Lower-case letters and digits. */
  name: string;
  path: string;
  /** The host folder that is shown, if it is not the one at `path`. */
  source?: string;
  writable: boolean;
  mask: MaskEntry[];
}

/** The name under which the private HOME is exported and imported, like a stage. */
export const HOME_TREE = "home";

/** Where an MCP server's container can have the project as it is on the host, read-only. */
export const ORIGINAL_PROJECT = "/run/cordon-original";

export interface ToolRun {
  stdout: AsyncIterable<Buffer>;
  /** Settles once the tool has ended. Read `stdout` to its end, or break out of it, first. */
  exitCode: Promise<number>;
}

/** A sandbox's files, as the workspace layer sees them. All that comes out is hostile data. */
export interface StagedFiles {
  /**
   * What was written in a stage (which can equal what the host has), or all of HOME.
   * A large folder with a name in `mayPutOff`, where `*` stands for any, can come without what it holds.
   */
  exportTree(name: string, mayPutOff?: string[]): AsyncIterable<TreeEntry>;
  /** Writes entries as the workload would. Missing parents are made, and what is in the way is replaced. */
  importTree(name: string, entries: AsyncIterable<TreeEntry>): Promise<void>;
  /** Runs a program on the staged files, confined, with no network and a time limit. */
  runTool(argv: string[], options: { cwd: string; env?: Record<string, string>; stdin?: Buffer }): ToolRun;
}

/** For each path, absolute or below `root`, in turn: its ctime in milliseconds and its inode number, or two zeros. */
export type ReadStamps = (root: string, paths: string[]) => Promise<ArrayLike<number>>;
