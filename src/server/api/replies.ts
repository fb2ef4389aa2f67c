// Answers that take long or have no known length. Each is read from its source only as fast as the client reads it.

import { waitAtMost } from "../../core/wait.ts";
import { EVENT_STREAM } from "../../sdk/remote/wire.ts";
import { errorToWire, type FailureLog, INERT_HEADERS, jsonResponse } from "./errors.ts";

const BATCH_BYTES = 64 * 1024;
/** 64 KiB in base64. */
const MESSAGE_BYTES = 48 * 1024;
const KEEP_ALIVE = Buffer.from(":\n\n");

export interface Exchange {
  /** Aborted when the client has left. */
  leaving: AbortController;
  acceptsStream: boolean;
  keepAliveMs: number;
  log: FailureLog;
  /** Drops the connection, so that the client's HTTP sees the body as unfinished. */
  cut: (() => void) | undefined;
}

/** One server-sent event. `data` has no line break. */
export function message(event: string, data: string, id?: number): string {
  return `${id === undefined ? "" : `id: ${id}\n`}event: ${event}\ndata: ${data}\n\n`;
}

export function* base64Messages(event: string, bytes: Uint8Array): Generator<string> {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  for (let at = 0; at < buffer.length; at += MESSAGE_BYTES) {
    yield message(event, buffer.toString("base64", at, at + MESSAGE_BYTES));
  }
}

/** JSON. For a client that takes a stream, a slow answer becomes one: keep-alives, and then `end` with the JSON. */
export async function jsonReply(exchange: Exchange, work: Promise<unknown>, status: number): Promise<Response> {
  const answered = work.then((result) => ({ result }));
  const early = await (exchange.acceptsStream ? waitAtMost(answered, exchange.keepAliveMs) : answered);
  return early ? jsonResponse(early.result, status) : eventStream(exchange, () => work);
}

/** The status waits for the first message, so that what fails at once gets its own. */
export async function messageReply(exchange: Exchange, messages: AsyncIterable<string>): Promise<Response> {
  const all = await begun(messages, (first) => waitAtMost(first, exchange.keepAliveMs));
  return eventStream(exchange, async (outlet) => {
    for await (const text of all) await outlet.write(Buffer.from(text));
  });
}

/** The bytes as they are, or as messages for a client that takes those. */
export async function bytesReply(exchange: Exchange, bytes: AsyncIterable<Uint8Array>): Promise<Response> {
  if (exchange.acceptsStream) {
    const messages = async function* (): AsyncGenerator<string> {
      for await (const piece of bytes) yield* base64Messages("bytes", piece);
    };
    return messageReply(exchange, messages());
  }
  const all = await begun(bytes, (first) => first);
  const outlet = new Outlet(exchange.leaving);
  const copy = async (): Promise<void> => {
    for await (const piece of all) await outlet.write(piece);
  };
  copy().then(
    () => outlet.close(),
    (error: unknown) => {
      if (exchange.leaving.signal.aborted) return;
      const { message } = errorToWire(error, exchange.log);
      if (exchange.cut) exchange.cut();
      else outlet.fail(new Error(message));
    },
  );
  return streamed(outlet, { "content-type": "application/octet-stream", "content-disposition": "attachment" });
}

/** Always ends with `end` or `error`, so that a stream with neither is known to be cut. */
function eventStream(exchange: Exchange, fill: (outlet: Outlet) => Promise<unknown>): Response {
  const outlet = new Outlet(exchange.leaving);
  const beat = setInterval(() => outlet.offer(KEEP_ALIVE), exchange.keepAliveMs).unref();
  const { signal } = exchange.leaving;
  signal.addEventListener("abort", () => clearInterval(beat));
  fill(outlet)
    .then((result) => message("end", JSON.stringify(result ?? null)))
    .catch((error: unknown) =>
      signal.aborted ? "" : message("error", JSON.stringify({ error: errorToWire(error, exchange.log) })),
    )
    .then((last) => {
      clearInterval(beat);
      outlet.close(Buffer.from(last));
    });
  return streamed(outlet, { "content-type": EVENT_STREAM, "x-accel-buffering": "no" });
}

function streamed(outlet: Outlet, headers: Record<string, string>): Response {
  // Without `chunked`, the adapter reads ahead to find a length.
  return new Response(outlet.body, { headers: { ...INERT_HEADERS, ...headers, "transfer-encoding": "chunked" } });
}

/** The same items, once `wait` is done with the first. */
async function begun<Item>(
  source: AsyncIterable<Item>,
  wait: (first: Promise<unknown>) => Promise<unknown>,
): Promise<AsyncIterable<Item>> {
  const items = source[Symbol.asyncIterator]();
  const early = [items.next()];
  await wait(early[0] as Promise<unknown>);
  const next = (): Promise<IteratorResult<Item>> => early.pop() ?? items.next();
  return { [Symbol.asyncIterator]: () => ({ next, return: items.return?.bind(items) }) };
}

/** A response's body. Small writes of one turn leave together, and a writer waits while the client is behind. */
class Outlet {
  readonly body: ReadableStream<Uint8Array>;
  private readonly signal: AbortSignal;
  private controller!: ReadableStreamDefaultController<Uint8Array>;
  private batch: Uint8Array[] = [];
  private batchBytes = 0;
  private wake: (() => void) | undefined;

  constructor(leaving: AbortController) {
    this.signal = leaving.signal;
    this.signal.addEventListener("abort", () => this.wake?.());
    this.body = new ReadableStream<Uint8Array>({
      start: (controller) => {
        this.controller = controller;
      },
      pull: () => this.wake?.(),
      cancel: () => leaving.abort(),
    });
  }

  async write(bytes: Uint8Array): Promise<void> {
    if (this.batch.push(bytes) === 1) setImmediate(() => this.flush());
    this.batchBytes += bytes.length;
    if (this.batchBytes >= BATCH_BYTES) {
      this.flush();
      // A source that is always ready must not keep other clients waiting.
      await new Promise(setImmediate);
    }
    if (!this.hasRoom() && !this.signal.aborted) await new Promise<void>((resolve) => (this.wake = resolve));
    this.signal.throwIfAborted();
  }

  /** Sends `bytes` only if nothing else waits to be read. */
  offer(bytes: Uint8Array): void {
    if (this.hasRoom() && !this.signal.aborted) this.controller.enqueue(bytes);
  }

  close(last?: Uint8Array): void {
    if (last) this.batch.push(last);
    this.flush();
    if (!this.signal.aborted) this.controller.close();
  }

  fail(error: Error): void {
    this.batch = [];
    this.controller.error(error);
  }

  private hasRoom(): boolean {
    return (this.controller.desiredSize ?? 0) > 0;
  }

  private flush(): void {
    if (this.batch.length > 0 && !this.signal.aborted) this.controller.enqueue(Buffer.concat(this.batch));
    this.batch = [];
    this.batchBytes = 0;
  }
}
