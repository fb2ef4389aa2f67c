import type { Duplex } from "node:stream";
import { type ByteSource, send } from "./byte-source.ts";
import { type Framing, formatFields, parseChunkSize, parseFields } from "./http1-syntax.ts";
import { type Body, type Header, Malformed } from "./message.ts";

export const MAX_HEAD_SIZE = 65_536;
const MAX_CHUNK_LINE = 1024;
const MOST_GATHERED = 128 * 1024;
const SMALL_BODY = 16 * 1024;
const CR = 13;
const LF = 10;
const CRLF = Buffer.of(CR, LF);
const NOTHING = Buffer.alloc(0);

/** The lines up to an empty one, which is left out. */
export async function readHead(source: ByteSource): Promise<string> {
  return (await readThrough(source, MAX_HEAD_SIZE, "head")).slice(0, -2);
}

export function readBody(source: ByteSource, framing: Framing, onComplete: () => void): Body | undefined {
  if (framing === 0) return void onComplete();
  const trailers: Header[] = [];
  // Generators would cost more than all else that is done for a small message.
  if (typeof framing === "number" && framing <= SMALL_BODY && source.has(framing)) {
    onComplete();
    return { length: framing, chunks: [source.take(framing)], trailers, hasArrived: true };
  }
  async function* chunks(): AsyncGenerator<Buffer> {
    if (framing === "close") yield* source.chunks();
    else if (framing === "chunked") yield* readChunked(source, trailers);
    else yield* readExactly(source, framing);
    onComplete();
  }
  const length = typeof framing === "number" ? framing : undefined;
  return { length, chunks: chunks(), trailers, hasArrived: !source.isEmpty };
}

export async function writeMessage(
  stream: Duplex,
  head: Buffer,
  body: Body | undefined,
  framing: Framing,
): Promise<void> {
  let before = body?.hasArrived ? head : NOTHING;
  if (before !== head) await send(stream, head);
  if (!body) return;
  let size = 0;
  for await (const chunk of body.chunks) {
    size += chunk.length;
    if (typeof framing === "number" && size > framing) throw new Malformed("its body is longer than it states");
    const parts = framing === "chunked" ? [Buffer.from(`${chunk.length.toString(16)}\r\n`), chunk, CRLF] : [chunk];
    await send(stream, before === NOTHING && parts.length === 1 ? chunk : Buffer.concat([before, ...parts]));
    before = NOTHING;
  }
  if (typeof framing === "number" && size < framing) throw new Malformed("its body is shorter than it states");
  if (framing === "chunked") await send(stream, Buffer.concat([before, formatFields("0", body.trailers)]));
}

async function* readExactly(source: ByteSource, length: number): AsyncGenerator<Buffer> {
  for (let left = length; left > 0; ) {
    const chunk = await source.read(left);
    if (!chunk) throw new Malformed("its body was never finished");
    left -= chunk.length;
    yield chunk;
  }
}

/** Small chunks that have already arrived go on as one, since each write wakes another process. None ever waits. */
async function* readChunked(source: ByteSource, trailers: Header[]): AsyncGenerator<Buffer> {
  let gathered: Buffer[] = [];
  let gatheredSize = 0;
  function* flush(): Generator<Buffer> {
    const pieces = gathered;
    [gathered, gatheredSize] = [[], 0];
    if (pieces.length > 0) yield pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);
  }
  for (;;) {
    if (gatheredSize >= MOST_GATHERED || !source.has(MAX_CHUNK_LINE)) yield* flush();
    const size = parseChunkSize(await readThrough(source, MAX_CHUNK_LINE, "line"));
    const isAtHand = size > 0 && size < MOST_GATHERED && source.has(size + MAX_CHUNK_LINE);
    if (isAtHand) {
      gathered.push((await source.read(size)) as Buffer);
      gatheredSize += size;
    } else {
      yield* flush();
      if (size === 0) break;
      yield* readExactly(source, size);
    }
    if ((await readThrough(source, MAX_CHUNK_LINE, "line")) !== "") throw new Malformed("a chunk is too long");
  }
  const fields = await readHead(source);
  if (fields !== "") trailers.push(...parseFields(fields.split("\r\n")));
}

/** Up to the end of a line, or of an empty line, without that last CRLF. Each byte is looked at once. */
async function readThrough(source: ByteSource, most: number, unit: "line" | "head"): Promise<string> {
  let text = "";
  let lineStart = 0;
  let previous: number | undefined;
  for (;;) {
    const chunk = source.isEmpty ? await source.read(most - text.length) : source.take(most - text.length);
    if (!chunk) throw new Malformed("it was never finished");
    for (let end = chunk.indexOf(LF); end >= 0; end = chunk.indexOf(LF, end + 1)) {
      if ((end > 0 ? chunk[end - 1] : previous) !== CR) throw new Malformed("a line ends without CR");
      if (unit === "line" || text.length + end - lineStart === 1) {
        source.putBack(chunk.subarray(end + 1));
        return (text + chunk.toString("latin1", 0, end)).slice(0, -1);
      }
      lineStart = text.length + end + 1;
    }
    text += chunk.toString("latin1");
    previous = chunk.at(-1);
    if (text.length >= most) throw new Malformed(`a ${unit} is larger than ${most} bytes`, unit === "head" ? 431 : 400);
  }
}
