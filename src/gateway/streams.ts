import { Socket } from "node:net";
import type { Duplex } from "node:stream";

export function ignore(): void {}

/** Ends a connection so that its peer sees a failure, not a complete stream. */
export function reset(stream: Duplex): void {
  if (stream.destroyed) return;
  // libuv cannot reset a socket whose FIN is still queued, and Node would then leak its descriptor.
  const isEnding = stream.writableEnded && !stream.writableFinished;
  const isTcp = stream instanceof Socket && !stream.connecting && stream.localPort !== undefined;
  if (isTcp && !isEnding) stream.resetAndDestroy();
  else stream.destroy();
}

export function whenClosed(stream: Duplex): Promise<void> {
  return stream.destroyed ? Promise.resolve() : new Promise((resolve) => stream.once("close", () => resolve()));
}

/** Waits for work that never rejects, but no longer than this. */
export async function waitAtMost(work: Promise<unknown>, milliseconds: number): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([work, new Promise((resolve) => (timer = setTimeout(resolve, milliseconds)))]);
  clearTimeout(timer);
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
