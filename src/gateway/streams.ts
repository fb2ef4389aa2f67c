import { Socket } from "node:net";
import type { Duplex } from "node:stream";

const WATCH_EVERY_MS = 200;
const MOST_WATCHED = 65_536;

export function ignore(): void {}

/** Ends a connection so that its peer sees a failure, not a complete stream. */
export function reset(stream: Duplex): void {
  if (stream.destroyed) return;
  // libuv cannot reset a socket whose FIN is still queued, and Node would then leak its descriptor.
  const isEnding = stream.writableEnded && !stream.writableFinished;
  const isTcp =
    stream instanceof Socket && !("encrypted" in stream) && !stream.connecting && stream.localPort !== undefined;
  if (isTcp && !isEnding) stream.resetAndDestroy();
  else stream.destroy();
}

export function whenClosed(stream: Duplex): Promise<void> {
  return stream.destroyed ? Promise.resolve() : new Promise((resolve) => stream.once("close", () => resolve()));
}

/** Acts when a signal aborts, or at once if it has. Returns what cancels that. */
export function onAbort(signal: AbortSignal, act: () => void): () => void {
  if (signal.aborted) act();
  signal.addEventListener("abort", act);
  return () => signal.removeEventListener("abort", act);
}

/** Aborts once a stream that nobody reads has ended or closed. It keeps its bytes. */
export function watchForEnd(stream: Duplex): { signal: AbortSignal; stop(): void } {
  const ended = new AbortController();
  const look = setInterval(() => {
    // Only a stream that has ended gives fewer bytes than were asked for.
    const rest = stream.readableLength < MOST_WATCHED ? stream.read(stream.readableLength + 1) : null;
    if (rest) stream.unshift(rest);
    if (rest || stream.readableEnded || stream.destroyed) ended.abort();
  }, WATCH_EVERY_MS);
  return { signal: ended.signal, stop: () => clearInterval(look) };
}

/**
 * Hands chunks to `look` until it returns something, and leaves the rest of the stream unread.
 * Undefined if the stream ends first, or if the signal aborts.
 */
export function readUntil<T>(
  stream: Duplex,
  signal: AbortSignal,
  look: (chunk: Buffer) => T | undefined,
): Promise<T | undefined> {
  if (stream.destroyed || stream.readableEnded) return Promise.resolve(undefined);
  return new Promise((resolve) => {
    const finish = (result: T | undefined): void => {
      stream.pause().off("data", onData).off("end", giveUp).off("close", giveUp);
      signal.removeEventListener("abort", giveUp);
      resolve(result);
    };
    const giveUp = (): void => finish(undefined);
    const onData = (chunk: Buffer): void => {
      const result = look(chunk);
      if (result !== undefined) finish(result);
    };
    signal.addEventListener("abort", giveUp);
    stream.on("data", onData).on("end", giveUp).on("close", giveUp).resume();
  });
}
