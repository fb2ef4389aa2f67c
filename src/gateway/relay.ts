import type { Duplex } from "node:stream";
import { errorCode } from "../core/errors.ts";
import { waitAtMost } from "../core/wait.ts";
import { ignore, reset, whenClosed } from "./streams.ts";

/** How long bytes that arrived before a reset have to be passed on. */
const FLUSH_MS = 2000;

/** Shown each chunk before it is passed on. False cuts the relay instead. */
type Gate = (chunk: Buffer) => boolean;

/** One direction of a relay. */
class Flow {
  bytes = 0;
  /** While set, what is read goes nowhere. */
  private isDiscarding = false;
  private unwritten = 0;
  private onFlushed: () => void = ignore;
  private readonly from: Duplex;
  private readonly to: Duplex;
  private readonly gate: Gate;

  constructor(from: Duplex, to: Duplex, gate: Gate) {
    this.gate = gate;
    this.from = from;
    this.to = to;
  }

  start(first?: Buffer): void {
    this.to.on("drain", () => this.from.resume());
    this.from.on("data", (chunk: Buffer) => this.write(chunk)).resume();
    if (first?.length) this.write(first);
    if (this.from.readableEnded) this.end();
    else this.from.once("end", () => this.end());
  }

  discard(): void {
    this.isDiscarding = true;
    if (this.from.listenerCount("data") > 0) this.from.resume();
  }

  isWriting(): boolean {
    return this.unwritten > 0;
  }

  flushed(): Promise<void> {
    return this.isWriting() ? new Promise((resolve) => (this.onFlushed = resolve)) : Promise.resolve();
  }

  private write(chunk: Buffer): void {
    if (this.isDiscarding || !this.to.writable || !this.gate(chunk)) return;
    this.bytes += chunk.length;
    if (!this.to.write(chunk, this.track())) this.from.pause();
  }

  private end(): void {
    if (!this.isDiscarding && this.to.writable) this.to.end(this.track());
  }

  private track(): () => void {
    this.unwritten++;
    return () => {
      if (--this.unwritten === 0) this.onFlushed();
    };
  }
}

/** Joins a stream of the sandbox to one outside, passing on half-close, resets and back-pressure. */
export class Relay {
  /** Resolves once both streams are closed. */
  readonly done: Promise<unknown>;
  /** How the outer stream failed, if it did. */
  error: string | undefined;
  private readonly inside: Duplex;
  private readonly outside: Duplex;
  private readonly outward: Flow;
  private readonly inward: Flow;
  private isDetached = false;

  /** Bytes flow inward at once, and outward after `openOutward`. */
  constructor(inside: Duplex, outside: Duplex, gates: { outward?: Gate; inward?: Gate } = {}) {
    const enforced =
      (gate: Gate | undefined): Gate =>
      (chunk) => {
        const passes = gate?.(chunk) ?? true;
        if (!passes) this.cut();
        return passes;
      };
    this.inside = inside.on("error", ignore);
    this.outside = outside.on("error", (error) => (this.error ??= errorCode(error) ?? error.message));
    this.outward = new Flow(inside, outside, enforced(gates.outward));
    this.inward = new Flow(outside, inside, enforced(gates.inward));
    this.inward.start();
    this.done = Promise.all([
      this.passOnClose(inside, outside, this.outward, this.inward),
      this.passOnClose(outside, inside, this.inward, this.outward),
    ]);
  }

  get bytesSent(): number {
    return this.outward.bytes;
  }

  get bytesReceived(): number {
    return this.inward.bytes;
  }

  /** `first` is what was already read from the inner stream. */
  openOutward(first?: Buffer): void {
    this.outward.start(first);
  }

  isSending(): boolean {
    return this.outward.isWriting();
  }

  /** For when nobody inside is left to read. */
  discardInward(): void {
    this.inward.discard();
  }

  /** Closes the outer stream, and leaves the inner one to the caller. */
  detach(): void {
    this.isDetached = true;
    this.inward.discard();
    this.outside.destroy();
  }

  /** Closes both streams now. The outer peer sees a clean end only if it was given all there was. */
  cut(): void {
    if (this.outside.writableFinished) this.outside.destroy();
    else reset(this.outside);
    reset(this.inside);
  }

  private async passOnClose(stream: Duplex, peer: Duplex, toPeer: Flow, fromPeer: Flow): Promise<void> {
    await whenClosed(stream);
    // After an orderly end in both directions, the peer closes by itself once it has written everything.
    if (this.isDetached || (stream.readableEnded && stream.writableFinished)) return;
    fromPeer.discard();
    await waitAtMost(Promise.race([toPeer.flushed(), whenClosed(peer)]), FLUSH_MS);
    // A reset would also throw away what the kernel has yet to send of a stream that was complete.
    if (peer.writableFinished) peer.destroy();
    else reset(peer);
  }
}
