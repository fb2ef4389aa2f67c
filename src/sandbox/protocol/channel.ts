import type { Duplex } from "node:stream";
import { noteTraffic } from "../../core/garbage.ts";
import { ChannelStream, type Direction } from "./channel-stream.ts";
import {
  encodeFields,
  type Field,
  FieldReader,
  Frame,
  FrameSplitter,
  frameHeader,
  type ReceivedFrame,
  STREAM_CHUNK,
} from "./frames.ts";

/** Hears the frames that carry one id, or the failure of the whole channel. */
export interface Listener {
  frame(type: number, fields: FieldReader): void;
  fail(error: Error): void;
}

export interface ChannelOptions {
  /** Turns the fields of a `fail` frame into an error. */
  explain(fields: FieldReader): Error;
  /** The error for a peer that went away. */
  lost(): Error;
  /** Hears frames whose id has no listener. */
  unclaimed?(type: number, id: number, fields: FieldReader): void;
  largestFrame?: number;
}

/** Requests and streams over one byte stream. The ids that this side picks are odd. */
export class Channel {
  readonly explain: (fields: FieldReader) => Error;
  private readonly transport: Duplex;
  private readonly options: ChannelOptions;
  private readonly streams = new Map<number, ChannelStream>();
  private readonly listeners = new Map<number, Listener>();
  private lastId = -1;
  private failure: Error | undefined;

  constructor(transport: Duplex, options: ChannelOptions) {
    this.transport = transport;
    this.options = options;
    this.explain = options.explain;
    const splitter = new FrameSplitter(options.largestFrame ?? STREAM_CHUNK);
    transport.on("data", (chunk: Buffer) => {
      noteTraffic(chunk.length);
      try {
        for (const frame of splitter.push(chunk)) this.dispatch(frame);
      } catch (error) {
        this.fail(error as Error);
      }
    });
    transport.on("error", () => {});
    transport.on("close", () => this.fail(options.lost()));
  }

  /** Bytes that the peer has not taken yet. */
  get backlog(): number {
    return this.transport.writableLength;
  }

  newId(): number {
    this.lastId = (this.lastId + 2) % 2 ** 32;
    return this.lastId;
  }

  send(type: number, id: number, fields: readonly Field[] = []): void {
    this.sendPayload(type, id, encodeFields(fields));
  }

  /** Sends a frame whose answers go to `listener`, until `release`. */
  begin(type: number, fields: readonly Field[], listener: Listener): number {
    const id = this.newId();
    const failure = this.failure;
    if (failure) queueMicrotask(() => listener.fail(failure));
    else this.listeners.set(id, listener);
    this.send(type, id, fields);
    return id;
  }

  release(id: number): void {
    this.listeners.delete(id);
  }

  /** Sends a frame that has one answer. */
  request(type: number, fields: readonly Field[]): Promise<FieldReader> {
    return new Promise((resolve, reject) => {
      const id = this.begin(type, fields, {
        frame: (answer, answerFields) => {
          if (answer === Frame.ok) resolve(answerFields);
          else reject(this.explain(answerFields));
          this.release(id);
        },
        fail: reject,
      });
    });
  }

  openStream(direction: Direction, id: number = this.newId()): ChannelStream {
    if (this.streams.has(id)) throw new Error("A stream was opened twice.");
    const stream = new ChannelStream(id, direction, {
      send: (type, payload) => this.sendPayload(type, id, payload),
      forget: () => this.streams.delete(id),
    });
    this.streams.set(id, stream);
    if (this.failure) stream.abandon(this.failure);
    return stream;
  }

  /** Resolves once all that was sent has left this process, or never will. */
  flushed(): Promise<void> {
    return new Promise((resolve) => this.transport.write("", () => resolve()));
  }

  /** Ends the channel, and all that waits on it. */
  fail(error: Error): void {
    if (this.failure) return;
    this.failure = error;
    this.transport.destroy();
    for (const listener of this.listeners.values()) listener.fail(error);
    this.listeners.clear();
    for (const stream of this.streams.values()) stream.abandon(error);
  }

  private sendPayload(type: number, id: number, payload?: Buffer): void {
    if (this.failure || !this.transport.writable) return;
    noteTraffic(payload?.length ?? 0);
    this.transport.cork();
    this.transport.write(frameHeader(type, id, payload?.length ?? 0));
    if (payload?.length) this.transport.write(payload);
    this.transport.uncork();
  }

  private dispatch({ type, id, payload }: ReceivedFrame): void {
    if (this.failure) return;
    if (type < Frame.ok) {
      this.streams.get(id)?.receive(type, payload);
      return;
    }
    const fields = new FieldReader(payload);
    const listener = this.listeners.get(id);
    if (type === Frame.fail && id === 0) this.fail(this.explain(fields));
    else if (listener) listener.frame(type, fields);
    else this.options.unclaimed?.(type, id, fields);
  }
}
