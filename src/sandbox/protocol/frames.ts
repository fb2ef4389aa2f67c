// The framed protocol of init. docs/architecture/protocols.md describes it, and native/wire.h is the other end.

export const Frame = {
  data: 1,
  end: 2,
  reset: 3,
  credit: 4,
  drain: 5,

  ok: 16,
  fail: 17,
  exit: 18,
  suspended: 19,
  connection: 20,
  dnsQuery: 21,
  exec: 22,
  execWithdrawn: 23,
  effects: 24,

  fileCall: 30,
  sensor: 31,
  prepare: 32,
  container: 33,
  spawn: 34,
  signal: 35,
  resize: 36,
  listen: 37,
  dial: 38,
  dnsAnswer: 39,
  export: 40,
  import: 41,
  measure: 42,
  discard: 43,
  stamp: 44,
  execAnswer: 45,

  /** To a launcher that is a jail. */
  runMonitor: 46,
  serveFiles: 47,

  /** Between the supervisor and a guest's init. */
  hello: 48,
  start: 49,
  status: 50,
  relax: 51,
  fileRequest: 52,
  fileAnswer: 53,
  rawSpeed: 54,

  /** Only on a run's control socket. */
  control: 64,

  /** Between a replica and a worker, which also takes `status` and `relax`. */
  greeting: 80,
  pulse: 81,
  goTo: 82,
  dismiss: 83,
  assign: 84,
  tree: 85,
  build: 86,
  usage: 87,
  leaving: 88,
} as const;

export const STREAM_WINDOW = 512 * 1024;
/** For what a guest sends from a pipe: a command's output, or an export. */
export const GUEST_PIPE_WINDOW = 4 * 1024 * 1024;
export const STREAM_CHUNK = 64 * 1024;
export const LARGEST_PID = 4 * 1024 * 1024;
export const LARGEST_ERRNO = 4095;

const HEADER_SIZE = 9;
const LENGTH_SIZE = 4;
/** Such as a bundle of roots. Past this, a buffer of its own is cheaper than text. */
const LONG_FIELD = 4096;
const LONGEST_ADDRESS = 15;
const LARGEST_PORT = 65_535;
const IPV4 = /^((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(\.(?!$)|$)){4}$/;
const NOT_ASCII = /[\u0080-\uffff]/;

export type Field = string | number | boolean | Buffer;

export interface ReceivedFrame {
  type: number;
  id: number;
  payload: Buffer;
}

export function frameHeader(type: number, id: number, size: number): Buffer {
  const header = Buffer.allocUnsafe(HEADER_SIZE);
  header.writeUInt32LE(size, 0);
  header[4] = type;
  header.writeUInt32LE(id, 5);
  return header;
}

/** Each field is its length, its bytes and a NUL, so that C can use it in place. Numbers are decimal text. */
export function encodeFields(fields: readonly Field[]): Buffer {
  // One character for each byte. A plan has hundreds of fields, and a buffer call for each is slow.
  let bytes = "";
  const parts: Buffer[] = [];
  for (const field of fields) {
    const value = typeof field === "string" || typeof field === "object" ? field : `${+field}`;
    if (value.length > LONG_FIELD) {
      const content = typeof value === "string" ? Buffer.from(value) : value;
      parts.push(Buffer.from(bytes + lengthOf(content.length), "latin1"), content);
      bytes = "\0";
      continue;
    }
    const text = typeof value === "string" && !NOT_ASCII.test(value) ? value : Buffer.from(value).toString("latin1");
    bytes += `${lengthOf(text.length)}${text}\0`;
  }
  const rest = Buffer.from(bytes, "latin1");
  return parts.length > 0 ? Buffer.concat([...parts, rest]) : rest;
}

function lengthOf(size: number): string {
  return String.fromCharCode(size & 255, (size >> 8) & 255, (size >> 16) & 255, size >>> 24);
}

/** A count, then the items. */
export function listField(items: readonly Field[]): Field[] {
  return [items.length, ...items];
}

export class FieldReader {
  readonly payload: Buffer;
  private offset = 0;

  constructor(payload: Buffer) {
    this.payload = payload;
  }

  bytes(longest: number = Infinity): Buffer {
    const start = this.offset + LENGTH_SIZE;
    const end = start > this.payload.length ? Infinity : start + this.payload.readUInt32LE(this.offset);
    if (end >= this.payload.length) throw new Error("A frame is shorter than its fields.");
    if (end - start > longest) throw new Error("A field is too long.");
    this.offset = end + 1;
    return this.payload.subarray(start, end);
  }

  get hasMore(): boolean {
    return this.offset < this.payload.length;
  }

  text(longest?: number): string {
    return this.bytes(longest).toString();
  }

  number(largest: number = Infinity): number {
    const text = this.text();
    if (!/^\d{1,15}$/.test(text)) throw new Error("A frame holds something else where a number belongs.");
    if (Number(text) > largest) throw new Error("A number is out of range.");
    return Number(text);
  }

  address(): string {
    const text = this.text(LONGEST_ADDRESS);
    if (!IPV4.test(text)) throw new Error("A frame holds something else where an address belongs.");
    return text;
  }

  port(): number {
    return this.number(LARGEST_PORT);
  }
}

/**
 * Cuts a byte stream into frames, and refuses one that is too large before holding any of it. A frame that comes in
 * pieces gets a buffer of its own, so it costs its size however it is cut, and no other frame keeps it alive.
 */
export class FrameSplitter {
  private readonly largest: number;
  /** Room for a header, until that is whole, and then for its frame. */
  private partial: Buffer | undefined;
  private filled = 0;

  constructor(largest: number) {
    this.largest = largest;
  }

  push(chunk: Buffer): ReceivedFrame[] {
    const frames: ReceivedFrame[] = [];
    for (let rest = chunk; rest.length > 0; ) {
      let start = rest;
      if (this.partial) {
        const copied = rest.copy(this.partial, this.filled);
        this.filled += copied;
        if (this.filled < this.partial.length) break;
        start = this.partial;
        rest = rest.subarray(copied);
      }
      const size = HEADER_SIZE + (start.length < HEADER_SIZE ? 0 : start.readUInt32LE(0));
      if (size > HEADER_SIZE + this.largest) throw new Error("A frame is too large.");
      if (!this.partial) rest = rest.subarray(size);
      this.partial = start.length < size ? Buffer.allocUnsafe(size) : undefined;
      if (this.partial) this.filled = start.copy(this.partial);
      else
        frames.push({
          type: start.readUInt8(4),
          id: start.readUInt32LE(5),
          payload: start.subarray(HEADER_SIZE, size),
        });
    }
    return frames;
  }
}
