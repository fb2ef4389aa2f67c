import { PassThrough } from "node:stream";
import { errorCode } from "../../../core/errors.ts";
import type { WireFormat } from "../../../core/model/routes.ts";
import { formatEvent, isEventStream, splitterFor } from "../../../core/model/stream.ts";
import { type Usage, UsageCounter } from "../../../core/model/usage.ts";
import { drained } from "../../drained.ts";
import { following } from "../../holding.ts";
import type { HttpResponse } from "../../http/message.ts";
import type { Charge } from "./budget.ts";

/** How long an answer that nobody waits for is still read for its counts. */
const LONGEST_WAIT = 120_000;
const NOTHING: Usage = { input: 0, output: 0, isFinal: true };
/** After these, the vendor may have had the whole request, and gone on to answer it. */
const BROKEN_CONNECTION = /^(ECONNRESET|EPIPE|HPE_\w+)$/;
/** The others name the account, or set cookies. */
const KEPT_HEADERS =
  /^(content-type|cache-control|(x-)?request-id|retry-after(-ms)?|x-should-retry|(anthropic|x)-ratelimit-.*)$/;

export interface Relay {
  send(signal: AbortSignal): Promise<HttpResponse>;
  format: WireFormat;
  hidesUsage: boolean;
  /** Undefined for a request that costs nothing. */
  charge: Charge | undefined;
  /** Aborted when the client is to get no more. */
  signal: AbortSignal;
  /** Aborted when the grant has ended, and the vendor is to stop too. */
  ending: AbortSignal;
}

/** Sends a request, and passes its answer on as it comes while counting it. */
export async function relay({ send, format, hidesUsage, charge, signal, ending }: Relay): Promise<HttpResponse> {
  const upstream = following(ending);
  let timer: NodeJS.Timeout | undefined;
  // The counts come last, so hanging up would hide them.
  const onLeaving = (): void => {
    if (charge?.hasBudget) timer = setTimeout(() => upstream.abort(), LONGEST_WAIT).unref();
    else upstream.abort();
  };
  const finish = (usage: Usage | undefined): void => {
    signal.removeEventListener("abort", onLeaving);
    clearTimeout(timer);
    charge?.settle(usage);
    upstream.release();
  };
  signal.addEventListener("abort", onLeaving);

  let response: HttpResponse;
  try {
    signal.throwIfAborted();
    response = await send(upstream.signal);
  } catch (error) {
    const isFinal = !BROKEN_CONNECTION.test(errorCode(error) ?? "");
    finish(upstream.signal.aborted ? undefined : { ...NOTHING, isFinal });
    throw error;
  }
  const { status, body } = response;
  const contentType = String(response.headers["content-type"] ?? "");
  const counter = new UsageCounter(format);
  const split = splitterFor(contentType);
  const isRewritten = hidesUsage && isEventStream(contentType);
  const outlet = new Outlet(signal);
  const pump = async (): Promise<void> => {
    for await (const chunk of Buffer.isBuffer(body) ? [body] : body) {
      const kept = charge ? split(chunk).filter(({ data }) => !counter.add(data)) : [];
      await outlet.write(isRewritten ? Buffer.from(kept.map(formatEvent).join("")) : chunk);
    }
  };
  const unreported = status >= 300 ? NOTHING : undefined;
  pump().then(
    () => {
      finish(counter.usage ?? unreported);
      outlet.stream.end();
    },
    (error: Error) => {
      finish(counter.usage ? { ...counter.usage, isFinal: false } : unreported);
      outlet.stream.destroy(error);
    },
  );
  const headers = Object.fromEntries(Object.entries(response.headers).filter(([name]) => KEPT_HEADERS.test(name)));
  return { status, headers, body: outlet.stream };
}

/** Goes at the client's pace for as long as there is a client, and then drops what it gets. */
class Outlet {
  readonly stream = new PassThrough();

  constructor(signal: AbortSignal) {
    const close = (): void => void this.stream.destroy();
    // Whoever reads the stream gets the error. Without a reader, it must not end the process.
    this.stream.on("error", () => {});
    this.stream.once("close", () => signal.removeEventListener("abort", close));
    if (signal.aborted) close();
    else signal.addEventListener("abort", close);
  }

  async write(chunk: Buffer): Promise<void> {
    if (this.stream.destroyed || chunk.length === 0 || this.stream.write(chunk)) return;
    await drained(this.stream);
  }
}
