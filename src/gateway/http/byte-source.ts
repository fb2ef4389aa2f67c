import type { Duplex } from "node:stream";
import { errorCode } from "../../core/errors.ts";
import { ignore } from "../streams.ts";

const READ_AHEAD = 256 * 1024;
const SMALL_PIECE = 8192;

/** Joins small pieces, since each costs an object and keeps alive the whole read that it was cut from. */
export function enqueue(queue: Buffer[], piece: Buffer): void {
  const last = queue.at(-1);
  if (!last || last.length >= SMALL_PIECE || piece.length >= SMALL_PIECE) queue.push(piece);
  else queue[queue.length - 1] = Buffer.concat([last, piece]);
}

/** Reads a stream on demand, and a little ahead, so that its end is noticed while nobody reads. */
export class ByteSource {
  private readonly stream: Duplex;
  private readonly isComplete: () => boolean;
  private readonly onEnded: () => void;
  private queue: Buffer[] = [];
  private size = 0;
  private hasEnded = false;
  private isDiscarding = false;
  private wake: () => void = ignore;

  constructor(stream: Duplex, options: { isComplete?: () => boolean; onEnded?: () => void } = {}) {
    this.stream = stream;
    this.isComplete = options.isComplete ?? ((): boolean => stream.readableEnded);
    this.onEnded = options.onEnded ?? ignore;
    stream.on("error", ignore).on("data", this.onData).on("end", this.onEnd).on("close", this.onEnd).resume();
    if (stream.destroyed || stream.readableEnded) this.onEnd();
  }

  get isEmpty(): boolean {
    return this.size === 0;
  }

  /** Whether this many bytes can be read without waiting. */
  has(size: number): boolean {
    return this.size >= size;
  }

  /** Whether the other side has neither spoken nor left. */
  get isQuiet(): boolean {
    return this.isEmpty && !this.hasEnded && this.stream.writable;
  }

  /** Up to `most` bytes. Undefined at an orderly end; throws at any other. */
  async read(most: number = Infinity): Promise<Buffer | undefined> {
    while (this.isEmpty && !this.hasEnded) await new Promise<void>((resolve) => (this.wake = resolve));
    if (this.isEmpty) {
      if (this.isComplete()) return undefined;
      throw new Error(errorCode(this.stream.errored) ?? "the connection was cut");
    }
    return this.take(most);
  }

  /** Up to `most` of the bytes that have arrived. */
  take(most: number): Buffer {
    // Only what is asked for is copied. Small reads would otherwise copy all that waits, each time.
    const pieces: Buffer[] = [];
    for (let left = most; left > 0 && !this.isEmpty; ) {
      const piece = this.queue.shift() as Buffer;
      this.size -= piece.length;
      if (piece.length > left) this.putBack(piece.subarray(left));
      pieces.push(piece.length > left ? piece.subarray(0, left) : piece);
      left -= piece.length;
    }
    if (this.size < READ_AHEAD) this.stream.resume();
    return pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);
  }

  putBack(bytes: Buffer): void {
    if (bytes.length === 0) return;
    this.queue.unshift(bytes);
    this.size += bytes.length;
  }

  async *chunks(): AsyncGenerator<Buffer> {
    for (let chunk = await this.read(); chunk; chunk = await this.read()) yield chunk;
  }

  /** Drops all that has come and will come. */
  discard(): void {
    this.isDiscarding = true;
    this.queue = [];
    this.size = 0;
    this.stream.resume();
  }

  /** Hands the stream back with its unread bytes, paused. */
  release(): Duplex {
    const { stream } = this;
    stream.pause().off("data", this.onData).off("end", this.onEnd).off("close", this.onEnd);
    if (!this.isEmpty && !this.hasEnded) stream.unshift(Buffer.concat(this.queue));
    return stream;
  }

  private readonly onData = (chunk: Buffer): void => {
    if (this.isDiscarding) return;
    enqueue(this.queue, chunk);
    this.size += chunk.length;
    if (this.size >= READ_AHEAD) this.stream.pause();
    this.wake();
  };

  private readonly onEnd = (): void => {
    if (this.hasEnded) return;
    this.hasEnded = true;
    // A stream that closes while it is paused still holds what had arrived.
    this.stream.off("data", this.onData);
    for (let rest = this.stream.read(); rest; rest = this.stream.read()) this.onData(rest);
    this.onEnded();
    this.wake();
  };
}

/** Writes, and waits while the stream is full. Throws once it is closed. */
export async function send(stream: Duplex, bytes: Buffer): Promise<void> {
  if (!stream.writable) throw new Error(errorCode(stream.errored) ?? "the connection was closed");
  if (stream.write(bytes)) return;
  await new Promise<void>((resolve) => {
    const done = (): void => {
      stream.off("drain", done).off("close", done);
      resolve();
    };
    stream.on("drain", done).on("close", done);
  });
}
