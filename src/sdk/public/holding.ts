// A sandbox on this machine keeps no process alive. A call that waits for one does, as a request to a server would.
import { Duplex } from "node:stream";
import { LONGEST_TIMER_MS } from "../../core/wait.ts";

const anchor = setInterval(() => {}, LONGEST_TIMER_MS).unref();
let holds = 0;

/** Returns what ends the hold. */
function hold(): () => void {
  let isHeld = true;
  if (holds++ === 0) anchor.ref();
  return () => {
    if (isHeld && --holds === 0) anchor.unref();
    isHeld = false;
  };
}

export function holding<Result>(work: Promise<Result>): Promise<Result> {
  return work.finally(hold());
}

/** The same calls, each of which holds the process until it has settled, or its stream has given the next item. */
export function whileAwaited<Calls extends object>(calls: Calls): Calls {
  return new Proxy(calls, {
    get(target, key): unknown {
      const call = Reflect.get(target, key);
      return typeof call === "function" ? (...args: unknown[]) => held(call.apply(target, args)) : call;
    },
  });
}

function held(result: unknown): unknown {
  if (result instanceof Promise) return holding(result).then(held);
  if (isConnection(result)) {
    const release = hold();
    return Object.assign(result.once("close", release), { unref: release });
  }
  if (!(Symbol.asyncIterator in Object(result))) return result;
  return {
    [Symbol.asyncIterator](): AsyncIterator<unknown> {
      const items = (result as AsyncIterable<unknown>)[Symbol.asyncIterator]();
      return { next: () => holding(items.next()), return: items.return?.bind(items) };
    },
  };
}

function isConnection(value: unknown): value is Duplex {
  return value instanceof Duplex && !value.destroyed;
}
