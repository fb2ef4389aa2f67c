import { connect, type Socket } from "node:net";

/** The head start of each address over the next (RFC 8305, section 5). */
const STAGGER_MS = 250;
const KEEP_ALIVE_MS = 60_000;

/**
 * Connects to the first of these addresses that answers. Node's own fallback gives an attempt up when it
 * starts the next, which fails on a slow link; here they run on side by side.
 */
export function dial(addresses: readonly string[], port: number, time: number, signal: AbortSignal): Promise<Socket> {
  return new Promise((resolve, reject) => {
    const waiting = [...addresses];
    const attempts = new Set<Socket>();
    let firstError: Error | undefined;
    let stagger: NodeJS.Timeout | undefined;

    const settle = (result: Socket | Error): void => {
      clearTimeout(stagger);
      clearTimeout(deadline);
      signal.removeEventListener("abort", onAbort);
      waiting.length = 0;
      for (const attempt of attempts) if (attempt !== result) attempt.destroy();
      if (result instanceof Error) reject(result);
      else resolve(result);
    };
    const tryNext = (): void => {
      clearTimeout(stagger);
      const host = waiting.shift();
      if (host === undefined) {
        if (attempts.size === 0) settle(firstError ?? new Error("no address"));
        return;
      }
      const options = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
      const socket = connect({ host, port, ...options });
      attempts.add(socket);
      socket.once("connect", () => settle(socket));
      socket.on("error", (error) => {
        firstError ??= error;
        attempts.delete(socket);
        tryNext();
      });
      stagger = setTimeout(tryNext, STAGGER_MS);
    };
    const onAbort = (): void => settle(new Error("given up before the server answered"));
    const deadline = setTimeout(() => settle(new Error("ETIMEDOUT")), time);

    signal.addEventListener("abort", onAbort);
    if (signal.aborted) onAbort();
    else tryNext();
  });
}
