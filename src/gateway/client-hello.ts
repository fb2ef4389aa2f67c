// RFC 8446, sections 4.1.2 and 5.1; RFC 6066, section 3; RFC 7301, section 3.1.

const CHANGE_CIPHER_SPEC = 20;
const ALERT = 21;
const HANDSHAKE = 22;
const HEARTBEAT = 24;
const MAJOR_VERSION = 3;
const CLIENT_HELLO = 1;
const SERVER_NAME = 0;
const PROTOCOLS = 16;
const HOST_NAME = 0;
const RECORD_HEADER_SIZE = 5;
const MESSAGE_HEADER_SIZE = 4;
const MAX_RECORD_SIZE = 16_384;

/** With the headers of its records. A hello with post-quantum keys takes about 2 KiB. */
export const MAX_HELLO_SIZE = 32_768;

interface Hello {
  serverName: string | undefined;
  /** What it offers by ALPN, as far as the names are printable. */
  protocols?: string[];
}

/** What a client's first bytes are. */
export type Opening = { kind: "not-tls" } | ({ kind: "hello" } & Hello) | { kind: "malformed"; problem: string };

class Malformed extends Error {}

/**
 * Whether these first bytes start a TLS conversation, or undefined if more are needed. It also takes in
 * openings that only a lenient server would: another record before the hello, an odd version, SSL 2 framing.
 */
export function startsTls(bytes: Buffer): boolean | undefined {
  const [type, major] = bytes;
  if (type === undefined) return undefined;
  if (type >= 0x80 && type < 0xc0) {
    if (bytes.length > 2 && bytes[2] !== CLIENT_HELLO) return false;
    return bytes.length > 3 ? bytes[3] === MAJOR_VERSION : undefined;
  }
  if (type < CHANGE_CIPHER_SPEC || type > HEARTBEAT) return false;
  if (major === undefined) return undefined;
  if (major === MAJOR_VERSION) return true;
  if (type !== HANDSHAKE && type !== ALERT) return false;
  if (bytes.length <= RECORD_HEADER_SIZE) return undefined;
  const size = bytes.readUInt16BE(3);
  return type === ALERT ? size === 2 : size === 0 || bytes[RECORD_HEADER_SIZE] === CLIENT_HELLO;
}

/** Reads a client's first bytes, however they are cut into segments and records. */
export class HelloReader {
  /** All that was pushed. */
  bytes: Buffer = Buffer.alloc(0);
  private offset = 0;
  private message: Buffer = Buffer.alloc(0);

  /** Undefined while more is needed. */
  push(chunk: Buffer): Opening | undefined {
    this.bytes = Buffer.concat([this.bytes, chunk]);
    const isTls = startsTls(this.bytes);
    if (isTls === undefined) return undefined;
    if (!isTls) return { kind: "not-tls" };
    try {
      const body = this.readRecords();
      return body && { kind: "hello", ...readFields(new Fields(body)) };
    } catch (error) {
      return { kind: "malformed", problem: error instanceof Malformed ? error.message : "it cannot be read" };
    }
  }

  private readRecords(): Buffer | undefined {
    while (this.bytes.length >= this.offset + RECORD_HEADER_SIZE) {
      const start = this.offset + RECORD_HEADER_SIZE;
      const size = this.bytes.readUInt16BE(this.offset + 3);
      expect(this.bytes[this.offset] === HANDSHAKE, "it is not in a handshake record");
      expect(this.bytes[this.offset + 1] === MAJOR_VERSION, "a record has an unknown version");
      expect(size > 0 && size <= MAX_RECORD_SIZE, "a record has an invalid length");
      expect(start + size <= MAX_HELLO_SIZE, "it is too large");
      if (this.bytes.length < start + size) return undefined;
      this.offset = start + size;
      this.message = Buffer.concat([this.message, this.bytes.subarray(start, this.offset)]);
      expect(this.message[0] === CLIENT_HELLO, "it is another handshake message");
      if (this.message.length < MESSAGE_HEADER_SIZE) continue;
      const total = MESSAGE_HEADER_SIZE + this.message.readUIntBE(1, 3);
      expect(total <= MAX_HELLO_SIZE, "it is too large");
      expect(this.message.length <= total, "its record holds more than the hello");
      if (this.message.length === total) return this.message.subarray(MESSAGE_HEADER_SIZE);
    }
    return undefined;
  }
}

/** Whatever two parsers could read differently is refused: a repeated extension, two names, spare bytes. */
function readFields(hello: Fields): Hello {
  hello.take(2 + 32); // version, random
  hello.vector(1); // session id
  hello.vector(2); // cipher suites
  hello.vector(1); // compression methods
  const found: Hello = { serverName: undefined };
  if (hello.isEmpty()) return found;
  const extensions = hello.vector(2);
  expect(hello.isEmpty(), "bytes follow its extensions");
  const seen = new Set<number>();
  while (!extensions.isEmpty()) {
    const type = extensions.integer(2);
    const content = extensions.vector(2);
    expect(!seen.has(type), "an extension is repeated");
    seen.add(type);
    if (type === PROTOCOLS) found.protocols = protocolsOf(content.vector(2));
    if (type !== SERVER_NAME) continue;
    const names = content.vector(2);
    expect(names.integer(1) === HOST_NAME, "its server name is of an unknown type");
    found.serverName = names.take(names.integer(2)).toString("latin1");
    expect(names.isEmpty() && content.isEmpty(), "it has more than one server name");
  }
  return found;
}

function protocolsOf(list: Fields): string[] {
  const names: string[] = [];
  while (!list.isEmpty()) names.push(list.take(list.integer(1)).toString("latin1"));
  return names.filter((name) => /^[!-~]+$/.test(name));
}

class Fields {
  private rest: Buffer;

  constructor(bytes: Buffer) {
    this.rest = bytes;
  }

  isEmpty(): boolean {
    return this.rest.length === 0;
  }

  take(size: number): Buffer {
    expect(size <= this.rest.length, "a field runs past its end");
    const taken = this.rest.subarray(0, size);
    this.rest = this.rest.subarray(size);
    return taken;
  }

  integer(size: number): number {
    return this.take(size).readUIntBE(0, size);
  }

  vector(lengthSize: number): Fields {
    return new Fields(this.take(this.integer(lengthSize)));
  }
}

function expect(holds: boolean, problem: string): void {
  if (!holds) throw new Malformed(problem);
}
