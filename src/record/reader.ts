import { type FileHandle, open } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { CordonError, errorMessage } from "../core/errors.ts";
import { MAX_LINE_BYTES } from "./line.ts";

const CHUNK_BYTES = 64 * 1024;
const FOLLOW_INTERVAL_MS = 100;
const NEWLINE = 0x0a;

export interface Line {
  number: number;
  /** Without the newline. Empty for a line that is too long to be an event. */
  bytes: Buffer;
  /** Its length in the file, with the newline. */
  size: number;
  /** The file ends before this line's newline. */
  isTorn: boolean;
}

/**
 * A record's lines in bounded memory, as many at a time as one read gives. At the end of the file it waits for more
 * while `isGrowing` holds, and each wait gives an empty group.
 */
export async function* readLineGroups(
  file: string,
  isGrowing: () => boolean = () => false,
  wait: () => Promise<unknown> = () => sleep(FOLLOW_INTERVAL_MS),
): AsyncGenerator<Line[]> {
  const handle = await open(file).catch((cause) => throwUnreadable(file, cause));
  try {
    let [number, offset] = [0, 0];
    for (;;) {
      // Asked before reading, so that what a writer adds just before it ends is not missed.
      const willGrow = isGrowing();
      for await (const lines of linesFrom(handle, number, offset, file)) {
        // A failed write is cut off again, so a partial line is read anew rather than kept.
        if (lines[0]?.isTorn && willGrow) break;
        number += lines.length;
        for (const line of lines) offset += line.size;
        yield lines;
      }
      if (!willGrow) return;
      yield [];
      await wait();
    }
  } finally {
    await handle.close();
  }
}

async function* linesFrom(handle: FileHandle, before: number, offset: number, file: string): AsyncGenerator<Line[]> {
  const isSeekable = (await handle.stat()).isFile();
  let number = before;
  let position = offset;
  let parts: Buffer[] = [];
  let length = 0;
  const take = (isTorn: boolean): Line => {
    const bytes = parts.length === 1 && parts[0] ? parts[0] : Buffer.concat(parts);
    const line = { number: ++number, bytes, size: length + Number(!isTorn), isTorn };
    parts = [];
    length = 0;
    return line;
  };
  for (;;) {
    const { buffer, bytesRead } = await handle
      .read(Buffer.allocUnsafe(CHUNK_BYTES), 0, CHUNK_BYTES, isSeekable ? position : null)
      .catch((cause) => throwUnreadable(file, cause));
    if (bytesRead === 0) break;
    position += bytesRead;
    const chunk = buffer.subarray(0, bytesRead);
    const lines: Line[] = [];
    for (let start = 0; start < bytesRead; ) {
      const end = chunk.indexOf(NEWLINE, start);
      const part = chunk.subarray(start, end === -1 ? bytesRead : end);
      length += part.length;
      if (length > MAX_LINE_BYTES) parts = [];
      else parts.push(part);
      if (end !== -1) lines.push(take(false));
      start += part.length + 1;
    }
    if (lines.length > 0) yield lines;
  }
  if (length > 0) yield [take(true)];
}

function throwUnreadable(file: string, cause: unknown): never {
  throw new CordonError(`Cannot read the record ${file}: ${errorMessage(cause)}`, {
    remedy: "A run has none if it was killed as it started, or if its record was removed.",
    cause,
  });
}
