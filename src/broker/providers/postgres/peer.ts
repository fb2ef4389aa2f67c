import type { Duplex } from "node:stream";
import { deferred } from "../../../core/deferred.ts";
import { drained } from "../../drained.ts";
import { type Message, ProtocolError } from "./wire.ts";

const BATCH_BYTES = 64 * 1024;
const SMALL_BYTES = 4096;

export class PeerClosed extends Error {
  constructor() {
    super("The connection has closed.");
  }
}

/** One end of a connection, read message by message. It reads only a little ahead, and gathers small writes. */
export class Peer {
  readonly stream: Duplex;
  /** Resolves once the other side will send nothing more. */
  readonly ended: Promise<void>;
  private incoming: Buffer[] = [];
  private incomingBytes = 0;
  private outgoing: Buffer[] = [];
  private outgoingBytes = 0;
  private isEnded: boolean;
  private wake: (() => void) | undefined;

  constructor(stream: Duplex) {
    this.stream = stream;
    this.isEnded = stream.destroyed;
    const ending = deferred<void>();
    this.ended = ending.promise;
    const end = (): void => {
      this.isEnded = true;
      ending.resolve();
      this.wake?.();
    };
    stream.on("data", this.receive).on("end", end).on("close", end).on("error", end);
  }

  private readonly receive = (chunk: Buffer): void => {
    // A buffer costs far more than its bytes, and the other side chooses how small each is.
    const last = (this.incoming.at(-1)?.length ?? Infinity) < SMALL_BYTES ? this.incoming.pop() : undefined;
    this.incoming.push(last ? Buffer.concat([last, chunk]) : chunk);
    this.incomingBytes += chunk.length;
    if (this.incomingBytes > BATCH_BYTES) this.stream.pause();
    this.wake?.();
  };

  /** The next bytes, which stay to be read. */
  async peek(length: number): Promise<Buffer> {
    while (this.incomingBytes < length) {
      if (this.isEnded) throw new PeerClosed();
      this.stream.resume();
      await new Promise<void>((resolve) => {
        this.wake = resolve;
      });
    }
    return this.front(length).subarray(0, length);
  }

  async read(length: number): Promise<Buffer> {
    await this.peek(length);
    return this.take(length);
  }

  async message(maxBytes: number): Promise<Message> {
    if (this.incomingBytes < 5) await this.peek(5);
    const length = this.front(5).readUInt32BE(1);
    if (length < 4) throw new ProtocolError("A message has an impossible length.");
    if (length > maxBytes) throw new ProtocolError(`A message is longer than ${maxBytes} bytes.`);
    if (this.incomingBytes <= length) await this.peek(length + 1);
    const bytes = this.take(length + 1);
    return { type: bytes.toString("latin1", 0, 1), body: bytes.subarray(5) };
  }

  /** Stops reading, so that something else can take the stream. Returns what was read ahead. */
  release(): Buffer {
    this.flush();
    this.stream.pause().off("data", this.receive);
    return this.take(this.incomingBytes);
  }

  /** Goes out at `flush`, or when this turn of the event loop ends. */
  send(bytes: Buffer): void {
    if (this.outgoing.push(bytes) === 1) setImmediate(() => this.flush());
    this.outgoingBytes += bytes.length;
    if (this.outgoingBytes >= BATCH_BYTES) this.flush();
  }

  flush(): void {
    if (this.outgoing.length > 0 && this.stream.writable) this.stream.write(Buffer.concat(this.outgoing));
    this.outgoing = [];
    this.outgoingBytes = 0;
  }

  get isFull(): boolean {
    return this.stream.writableNeedDrain;
  }

  drained(): Promise<void> {
    return this.isFull ? drained(this.stream) : Promise.resolve();
  }

  /** Sends what is left, unless the other side has stopped reading. */
  close(): Promise<void> {
    this.flush();
    return new Promise((resolve) => {
      const destroy = (): void => {
        clearTimeout(timer);
        this.stream.destroy();
        resolve();
      };
      const timer = setTimeout(destroy, 1000);
      this.stream.end(destroy);
    });
  }

  private front(length: number): Buffer {
    if ((this.incoming[0]?.length ?? 0) < length) this.incoming = [Buffer.concat(this.incoming)];
    return this.incoming[0] ?? Buffer.alloc(0);
  }

  private take(length: number): Buffer {
    const front = this.front(length);
    if (front.length === length) this.incoming.shift();
    else this.incoming[0] = front.subarray(length);
    this.incomingBytes -= length;
    return front.subarray(0, length);
  }
}
