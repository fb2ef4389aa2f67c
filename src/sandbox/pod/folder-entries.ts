import { closeSync, constants, fstatSync, lstatSync, openSync, readdirSync, readlinkSync, readSync } from "node:fs";
import { CordonError, errorCode } from "../../core/errors.ts";
import { pathFromBytes, pathToBytes } from "../../core/path-bytes.ts";
import { printable } from "../../core/text.ts";
import type { MaskEntry, TreeEntry } from "../../core/tree.ts";
import { fileEntry } from "../../core/tree.ts";

const CHUNK = 256 * 1024;
const NO_LINKS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

/**
 * A host folder as an overlay with that mask would show it, so what is hidden is never read. No link is followed,
 * even if one takes a folder's place meanwhile: each name is opened through its parent's descriptor.
 */
export async function* folderEntries(root: string, mask: MaskEntry[]): AsyncGenerator<TreeEntry> {
  const top = openSync(pathToBytes(root), constants.O_RDONLY | constants.O_DIRECTORY);
  try {
    yield* entriesIn(top, "", new Map(mask.map((entry) => [entry.path, entry])));
  } finally {
    closeSync(top);
  }
  for (const entry of mask) if (entry.kind === "file") yield fileEntry(entry.path, entry.mode, entry.content);
}

async function* entriesIn(folder: number, prefix: string, mask: Map<string, MaskEntry>): AsyncGenerator<TreeEntry> {
  const here = Buffer.from(`/proc/self/fd/${folder}/`);
  for (const name of readdirSync(here, "buffer")) {
    const [path, onDisk] = [prefix + pathFromBytes(name), Buffer.concat([here, name])];
    if ((mask.get(path)?.kind ?? "directory") !== "directory") continue;
    const found = open(onDisk, path);
    if (typeof found === "string") yield { kind: "symlink", path, target: found };
    if (typeof found !== "number") continue;
    try {
      const stats = fstatSync(found);
      const { mode, size, mtimeMs } = stats;
      if (stats.isFile()) yield { kind: "file", path, mode, size, mtimeMs, content: chunksOf(found, size) };
      if (!stats.isDirectory()) continue;
      yield { kind: "directory", path, mode, opaque: false };
      yield* entriesIn(found, `${path}/`, mask);
    } finally {
      closeSync(found);
    }
  }
}

/** A descriptor, or a link's target. Undefined for a socket, FIFO or device, and for what has vanished. */
function open(onDisk: Buffer, path: string): number | string | undefined {
  try {
    const stats = lstatSync(onDisk);
    if (stats.isSymbolicLink()) return pathFromBytes(readlinkSync(onDisk, "buffer"));
    return stats.isFile() || stats.isDirectory() ? openSync(onDisk, NO_LINKS) : undefined;
  } catch (cause) {
    if (errorCode(cause) === "ENOENT") return undefined;
    throw new CordonError(`Cannot send ${printable(path)} to the worker: ${errorCode(cause)}.`, {
      remedy: "Let the server read it, or add it to workspace.hide.",
      cause,
    });
  }
}

async function* chunksOf(file: number, size: number): AsyncGenerator<Buffer> {
  for (let left = size; left > 0; ) {
    const chunk = Buffer.allocUnsafe(Math.min(CHUNK, left));
    const length = readSync(file, chunk);
    if (length === 0) return;
    left -= length;
    yield chunk.subarray(0, length);
  }
}
