// A tree as init sends and takes it. native/tree.h is the other end.
import { pathFromBytes, pathToBytes } from "../../core/path-bytes.ts";
import type { TreeEntry } from "../../core/tree.ts";

const Kind = { end: 0, folder: 1, opaqueFolder: 2, file: 3, link: 4, deleted: 5, putOff: 9 } as const;
const UNSUPPORTED: Record<number, string> = {
  6: "it is a socket, a FIFO or a device",
  7: "its path is too long or too deep",
  8: "it is far larger than the space that it takes on disk",
};
const HEADER_SIZE = 21;
const LONGEST_LINK = 4096;
const LARGEST_WHOLE_FILE = 64 * 1024;

/** `take` and `fill` are apart, so that bytes which have already come cost no promise. */
class ByteReader {
  private readonly source: AsyncIterator<Buffer>;
  private held: Buffer = Buffer.alloc(0);
  private at: number = 0;

  constructor(source: AsyncIterator<Buffer>) {
    this.source = source;
  }

  /** Undefined unless so many are at hand. */
  take(size: number): Buffer | undefined {
    if (this.at + size > this.held.length) return undefined;
    this.at += size;
    return this.held.subarray(this.at - size, this.at);
  }

  async upTo(size: number): Promise<Buffer> {
    while (this.at === this.held.length) {
      const next = await this.source.next();
      if (next.done) throw new Error("The sandbox's files ended too early.");
      [this.held, this.at] = [next.value, 0];
    }
    return this.take(Math.min(size, this.held.length - this.at)) as Buffer;
  }

  async fill(size: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(size);
    for (let filled = 0; filled < size; ) filled += (await this.upTo(size - filled)).copy(bytes, filled);
    return bytes;
  }
}

/** Checks the framing only. Whoever uses an entry must still check its path. */
export async function* decodeTree(source: AsyncIterable<Buffer>): AsyncGenerator<TreeEntry> {
  const chunks = source[Symbol.asyncIterator]();
  const reader = new ByteReader(chunks);
  try {
    for (;;) {
      const { kind, mode, pathSize, size, mtimeMs } = readHeader(
        reader.take(HEADER_SIZE) ?? (await reader.fill(HEADER_SIZE)),
      );
      if (kind === Kind.end) return;
      const path = pathFromBytes(reader.take(pathSize) ?? (await reader.fill(pathSize)));
      if (kind === Kind.file && size <= LARGEST_WHOLE_FILE) {
        yield { kind: "file", path, mode, size, mtimeMs, content: [reader.take(size) ?? (await reader.fill(size))] };
      } else if (kind === Kind.file && Number.isSafeInteger(size)) {
        const rest = { size };
        yield { kind: "file", path, mode, size, mtimeMs, content: partsOf(reader, rest) };
        for await (const _unread of partsOf(reader, rest));
      } else if (kind === Kind.link && size <= LONGEST_LINK) {
        yield { kind: "symlink", path, target: pathFromBytes(await reader.fill(size)) };
      } else {
        yield bareEntry(kind, path, mode, size);
      }
    }
  } finally {
    await chunks.return?.();
  }
}

function readHeader(header: Buffer): Record<"kind" | "mode" | "pathSize" | "size" | "mtimeMs", number> {
  return {
    kind: header.readUInt8(0),
    mode: header.readUInt16LE(1),
    pathSize: header.readUInt16LE(3),
    size: header.readUInt32LE(5) + header.readUInt32LE(9) * 2 ** 32,
    mtimeMs: header.readUInt32LE(13) + header.readInt32LE(17) * 2 ** 32,
  };
}

async function* partsOf(reader: ByteReader, rest: { size: number }): AsyncGenerator<Buffer> {
  while (rest.size > 0) {
    const part = await reader.upTo(rest.size);
    rest.size -= part.length;
    yield part;
  }
}

/** One that no bytes follow. */
function bareEntry(kind: number, path: string, mode: number, size: number): TreeEntry {
  const reason = UNSUPPORTED[kind];
  if (size === 0 && (kind === Kind.folder || kind === Kind.opaqueFolder))
    return { kind: "directory", path, mode, opaque: kind === Kind.opaqueFolder };
  if (size === 0 && kind === Kind.putOff) return { kind: "directory", path, mode, opaque: false, isPutOff: true };
  if (size === 0 && kind === Kind.deleted) return { kind: "deleted", path };
  if (size === 0 && reason) return { kind: "unsupported", path, reason };
  throw new Error("The sandbox sent a malformed entry.");
}

function head(kind: number, path: string, mode: number = 0, size: number = 0, mtimeMs: number = 0): Buffer {
  const name = pathToBytes(path);
  const header = Buffer.alloc(HEADER_SIZE + name.length);
  header.writeUInt8(kind, 0);
  header.writeUInt16LE(mode & 0o7777, 1);
  header.writeUInt16LE(name.length, 3);
  header.writeBigUInt64LE(BigInt(size), 5);
  header.writeBigInt64LE(BigInt(Math.trunc(mtimeMs)), 13);
  name.copy(header, HEADER_SIZE);
  return header;
}

export async function* encodeTree(entries: AsyncIterable<TreeEntry>): AsyncGenerator<Buffer> {
  for await (const entry of entries) {
    if (entry.kind === "directory") {
      yield head(entry.opaque ? Kind.opaqueFolder : Kind.folder, entry.path, entry.mode);
    } else if (entry.kind === "deleted") {
      yield head(Kind.deleted, entry.path);
    } else if (entry.kind === "symlink") {
      const target = pathToBytes(entry.target);
      yield Buffer.concat([head(Kind.link, entry.path, 0, target.length), target]);
    } else if (entry.kind === "file") {
      yield head(Kind.file, entry.path, entry.mode, entry.size, entry.mtimeMs);
      let sent = 0;
      for await (const part of entry.content) {
        sent += part.length;
        if (sent <= entry.size) yield part;
      }
      if (sent !== entry.size) throw new Error(`${entry.path} is not as long as its entry says.`);
    }
  }
  yield head(Kind.end, "");
}
