import { closeSync, constants, openSync, readlinkSync, readSync, type Stats } from "node:fs";
import { pathFromBytes } from "../../core/path-bytes.ts";
import { joined, namesIn, onDisk, parentOf, statIfPresent } from "../paths.ts";
import type { Version } from "./change-set.ts";
import type { Contents } from "./contents.ts";
import { CHUNK_BYTES } from "./data-file.ts";

/** The host's project as it was when each path was first looked at. It never goes through a symbolic link. */
export class HostTree {
  readonly root: string;
  private readonly seen: Map<string, Stats | undefined> = new Map();
  private readonly folders: Map<string, boolean> = new Map();

  constructor(root: string) {
    this.root = root;
  }

  stat(path: string): Stats | undefined {
    if (path !== "" && !this.isFolder(parentOf(path))) return undefined;
    if (!this.seen.has(path)) this.seen.set(path, statIfPresent(onDisk(this.root, path)));
    return this.seen.get(path);
  }

  isFolder(path: string): boolean {
    let isFolder = this.folders.get(path);
    if (isFolder === undefined) {
      isFolder = this.stat(path)?.isDirectory() ?? false;
      this.folders.set(path, isFolder);
    }
    return isFolder;
  }

  /** A socket, FIFO or device. */
  isSpecial(path: string): boolean {
    const stats = this.stat(path);
    return stats !== undefined && !stats.isFile() && !stats.isDirectory() && !stats.isSymbolicLink();
  }

  children(path: string): string[] {
    return this.isFolder(path) ? namesIn(joined(this.root, path)).map((name) => joined(path, name)) : [];
  }

  /** Whether a path is no longer as it was first seen. */
  hasChanged(path: string): boolean {
    const mark = (stats: Stats | undefined): string =>
      stats?.isDirectory() ? "folder" : `${stats?.ino} ${stats?.mtimeMs} ${stats?.size} ${stats?.mode}`;
    return mark(this.stat(path)) !== mark(statIfPresent(onDisk(this.root, path)));
  }

  /** What is at a path, with a file's content saved. */
  save(path: string, contents: Contents): Version | undefined {
    const stats = this.stat(path);
    if (!stats) return undefined;
    const file = onDisk(this.root, path);
    if (stats.isDirectory()) return { kind: "directory", mode: stats.mode & 0o7777 };
    if (stats.isSymbolicLink()) return { kind: "symlink", target: pathFromBytes(readlinkSync(file, "buffer")) };
    return stats.isFile() ? contents.add(fileChunks(file, stats.size), stats.mode & 0o7777) : undefined;
  }
}

export function* fileChunks(path: string | Buffer, expectedSize: number): Generator<Buffer> {
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    for (;;) {
      const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, Math.max(expectedSize, 1024)));
      const length = readSync(descriptor, chunk);
      if (length === 0) return;
      yield chunk.subarray(0, length);
    }
  } finally {
    closeSync(descriptor);
  }
}
