import type { Duplex } from "node:stream";
import { Channel } from "../../sandbox/protocol/channel.ts";
import { type FieldReader, Frame } from "../../sandbox/protocol/frames.ts";
import { LARGEST_REQUEST, readFailure, sendFailure } from "../control/requests.ts";
import type { StreamOpening } from "./messages.ts";

type Calls<T> = { [Name in keyof T]: (...args: never[]) => unknown };
type Arguments<F> = F extends (...args: infer A) => unknown ? A : never;
type Result<F> = F extends (...args: never[]) => infer R ? R : never;

/** `signal` is aborted if the caller withdraws. */
export type Handlers<T> = {
  [Name in keyof T]: (
    call: { run: string; signal: AbortSignal },
    ...args: Arguments<T[Name]>
  ) => Result<T[Name]> | Promise<Result<T[Name]>>;
};

export interface LinkOptions<Own> {
  side: "supervisor" | "broker";
  handlers: Handlers<Own>;
  onStream?(stream: Duplex, opening: StreamOpening): void;
  lost(): Error;
}

/** Both ends start requests, so the broker's take the even ids. */
class EvenChannel extends Channel {
  override newId(): number {
    return super.newId() + 1;
  }
}

/** Calls in both directions, and streams, between a supervisor and a broker. */
export class Link<Own extends Calls<Own>, Other extends Calls<Other>> {
  private readonly channel: Channel;
  private readonly options: LinkOptions<Own>;
  private readonly answering = new Map<number, AbortController>();

  constructor(transport: Duplex, options: LinkOptions<Own>) {
    this.options = options;
    this.channel = new (options.side === "broker" ? EvenChannel : Channel)(transport, {
      largestFrame: LARGEST_REQUEST,
      explain: readFailure,
      lost: options.lost,
      unclaimed: (type, id, fields) => this.receive(type, id, fields),
    });
    transport.once("close", () => {
      for (const call of this.answering.values()) call.abort();
    });
  }

  call<Name extends keyof Other & string>(
    run: string,
    name: Name,
    args: Arguments<Other[Name]>,
    signal?: AbortSignal,
  ): Promise<Result<Other[Name]>> {
    const { channel } = this;
    return new Promise((resolve, reject) => {
      const id = channel.begin(Frame.control, [JSON.stringify([run, name, args])], {
        frame(type: number, fields: FieldReader): void {
          signal?.removeEventListener("abort", withdraw);
          if (type === Frame.ok) resolve(resultIn(fields));
          else reject(readFailure(fields));
          // Only now: a malformed answer fails the channel, and with it each call that it still knows.
          channel.release(id);
        },
        fail: reject,
      });
      const withdraw = (): void => channel.send(Frame.execWithdrawn, id);
      if (signal?.aborted) withdraw();
      else signal?.addEventListener("abort", withdraw);
    });
  }

  openStream(opening: StreamOpening): Duplex {
    const stream = this.channel.openStream("both");
    this.channel.send(Frame.connection, stream.id, [JSON.stringify(opening)]);
    return stream;
  }

  private receive(type: number, id: number, fields: FieldReader): void {
    if (type === Frame.execWithdrawn) this.answering.get(id)?.abort();
    else if (type === Frame.connection) {
      this.options.onStream?.(this.channel.openStream("both", id), JSON.parse(fields.text()));
    } else if (type === Frame.control) {
      this.answer(id, fields)
        .catch((error: unknown) => sendFailure(this.channel, id, error))
        .finally(() => this.answering.delete(id));
    }
  }

  private async answer(id: number, fields: FieldReader): Promise<void> {
    const [run, name, args] = JSON.parse(fields.text()) as [string, keyof Own, Arguments<Own[keyof Own]>];
    if (!Object.hasOwn(this.options.handlers, name)) throw new Error("There is no such call.");
    const call = new AbortController();
    this.answering.set(id, call);
    const result = await this.options.handlers[name]({ run, signal: call.signal }, ...args);
    this.channel.send(Frame.ok, id, [JSON.stringify({ result })]);
  }
}

function resultIn<T>(fields: FieldReader): T {
  const answer = JSON.parse(fields.text());
  if (typeof answer !== "object" || answer === null) throw new Error("An answer is malformed.");
  return answer.result;
}
