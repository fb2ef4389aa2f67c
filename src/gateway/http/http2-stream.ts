import type { Http2Stream, OutgoingHttpHeaders } from "node:http2";
import { ByteSource, enqueue, send } from "./byte-source.ts";
import { type Body, type Header, valuesOf } from "./message.ts";

export const END_STREAM = 0x1;
/** Node's default of 10 MB refuses new streams while a hundred slow ones have data queued. */
export const SESSION_MEGABYTES = 64;

/** From the flat list that Node gives beside its joined and reordered object. */
export function headersOf(raw: readonly string[]): Header[] {
  return Array.from({ length: raw.length / 2 }, (_, index) => [raw[2 * index] ?? "", raw[2 * index + 1] ?? ""]);
}

export function toFields(headers: readonly Header[]): OutgoingHttpHeaders {
  const fields: Record<string, string | string[]> = Object.create(null);
  for (const [name, value] of headers) {
    const key = name.toLowerCase();
    const earlier = fields[key];
    fields[key] = earlier === undefined ? value : [earlier, value].flat();
  }
  return fields;
}

/** The stream's body, and a way to drop what is left of it. */
export function readStream(stream: Http2Stream, headers: Header[], flags: number): [Body | undefined, () => void] {
  gatherWhilePaused(stream);
  // Node ends a stream that was reset just as it ends a complete one.
  const source = new ByteSource(stream, { isComplete: () => !stream.rstCode });
  const discard = (): void => source.discard();
  if (flags & END_STREAM) return [undefined, discard];
  const trailers: Header[] = [];
  stream.once("trailers", (_fields: unknown, _flags: number, raw: string[]) => trailers.push(...headersOf(raw)));
  const [length] = valuesOf(headers, "content-length");
  return [{ length: length === undefined ? undefined : Number(length), chunks: source.chunks(), trailers }, discard];
}

/** A paused stream still takes a window's worth of frames, and Node would keep each apart, however small. */
function gatherWhilePaused(stream: Http2Stream): void {
  const push = stream.push.bind(stream);
  const held: Buffer[] = [];
  const release = (): void => {
    for (const piece of held.splice(0)) push(piece);
  };
  stream.on("resume", release).push = (piece: Buffer | null): boolean => {
    if (piece && stream.isPaused()) {
      enqueue(held, piece);
      return false;
    }
    release();
    return push(piece);
  };
}

/** For a stream that was started with `waitForTrailers`. */
export async function writeStream(stream: Http2Stream, body: Body): Promise<void> {
  for await (const chunk of body.chunks) await send(stream, chunk);
  stream.once("wantTrailers", () => {
    try {
      stream.sendTrailers(toFields(body.trailers));
    } catch {
      abortStream(stream);
    }
  });
  stream.end();
}

/** `close` would first end the body, which could then pass for complete. */
export function abortStream(stream: Http2Stream): void {
  stream.destroy(new Error("aborted"));
}
