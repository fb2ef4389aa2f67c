import type { Duplex } from "node:stream";
import { waitAtMost } from "../../core/wait.ts";
import type { GatewayLimits } from "../limits.ts";
import { whenClosed } from "../streams.ts";
import { ByteSource } from "./byte-source.ts";
import { readBody, readHead, writeMessage } from "./http1-stream.ts";
import {
  closesConnection,
  formatResponseHead,
  parseRequestHead,
  requestFraming,
  responseFraming,
} from "./http1-syntax.ts";
import {
  type Body,
  type Exchange,
  type Handler,
  jsonAnswer,
  Malformed,
  type RequestHead,
  type ResponseHead,
  valuesOf,
} from "./message.ts";

/** A refused body up to this size is read and dropped, which keeps the connection usable. */
const SKIPPED_BODY_SIZE = 65_536;
const END_OF_HEAD = Buffer.from("\r\n\r\n");
const PHRASES: Record<number, string> = {
  400: "Bad Request",
  403: "Forbidden",
  408: "Request Timeout",
  431: "Request Header Fields Too Large",
  502: "Bad Gateway",
};

export interface FrontOptions {
  handle: Handler;
  limits: GatewayLimits;
  /** Records input that is not a request, and resolves to what the client is told. */
  onMalformed(problem: string): Promise<object>;
  /** Resets the connection underneath. */
  cut(): void;
}

/** Reads a client's requests one after another, until the connection has ended. */
export async function serveHttp1(stream: Duplex, options: FrontOptions): Promise<void> {
  const { handle, limits, cut } = options;
  const [left, gone] = [new AbortController(), new AbortController()];
  const source = new ByteSource(stream, { onEnded: () => left.abort() });
  void whenClosed(stream).then(() => gone.abort());
  const client = { stream, source, left: left.signal, gone: gone.signal, cut };
  let linger = limits.idleTime;
  try {
    for (let head = await nextHead(source, limits); head; head = await nextHead(source, limits)) {
      const exchange = new Http1Exchange(client, head);
      await handle(exchange);
      if (exchange.hasSwitched) return;
      if (exchange.skipsBody) await waitAtMost(skip(exchange.body), limits.headTime);
      if (!exchange.isRead) linger = limits.refusalTime;
      if (!exchange.isRead || exchange.isLast) break;
    }
  } catch (error) {
    if (!(error instanceof Malformed)) return cut();
    const { head, content } = answerOf(error.status, await options.onMalformed(error.message), true);
    if (stream.writable) stream.write(Buffer.concat([formatResponseHead(head), content]));
    linger = limits.refusalTime;
  }
  // Closing on bytes that are still arriving would reset the connection, and the response could go unread.
  source.discard();
  if (stream.writable) stream.end();
  await waitAtMost(whenClosed(stream), linger);
}

/** Undefined if the client ends, or stays idle, between requests. */
async function nextHead(
  source: ByteSource,
  limits: GatewayLimits,
  isRetry: boolean = false,
): Promise<RequestHead | undefined> {
  const first = await waitAtMost(source.read(), limits.idleTime);
  if (!first) return undefined;
  source.putBack(first);
  const text = await (first.includes(END_OF_HEAD) ? readHead(source) : waitAtMost(readHead(source), limits.headTime));
  if (text === undefined) throw new Malformed("its head took too long", 408);
  // Old clients send a spare line break after a body.
  return text === "" && !isRetry ? nextHead(source, limits, true) : parseRequestHead(text);
}

async function skip(body: Body | undefined): Promise<void> {
  for await (const _ of body?.chunks ?? []);
}

function answerOf(status: number, fields: object, closes: boolean): { head: ResponseHead; content: Buffer } {
  const { headers, content } = jsonAnswer(fields);
  if (closes) headers.push(["Connection", "close"]);
  return { head: { version: "1.1", status, phrase: PHRASES[status] ?? "", headers }, content };
}

interface Client {
  stream: Duplex;
  source: ByteSource;
  left: AbortSignal;
  gone: AbortSignal;
  cut(): void;
}

class Http1Exchange implements Exchange {
  readonly head: RequestHead;
  readonly body: Body | undefined;
  readonly left: AbortSignal;
  readonly gone: AbortSignal;
  /** Whether the next byte is that of another request. */
  isRead = false;
  isLast: boolean;
  skipsBody = false;
  hasSwitched = false;
  private readonly client: Client;

  constructor(client: Client, head: RequestHead) {
    this.client = client;
    this.head = head;
    this.left = client.left;
    this.gone = client.gone;
    this.isLast = closesConnection(head);
    this.body = readBody(client.source, requestFraming(head), () => (this.isRead = true));
  }

  hasMore(): boolean {
    return !this.client.source.isEmpty;
  }

  inform(head: ResponseHead): void {
    if (this.client.stream.writable) this.client.stream.write(formatResponseHead(head));
  }

  respond(head: ResponseHead, body: Body | undefined): Promise<void> {
    const framing = responseFraming(head, this.head.method);
    this.isLast ||= framing === "close" || closesConnection(head);
    return writeMessage(this.client.stream, formatResponseHead(head), body, framing);
  }

  answer(status: number, fields: object): Promise<void> {
    const isComing = valuesOf(this.head.headers, "expect").length === 0;
    this.skipsBody = status === 403 && isComing && (this.body?.length ?? Infinity) <= SKIPPED_BODY_SIZE;
    const closes = this.isLast || this.head.version === "1.0" || !(this.isRead || this.skipsBody);
    const { head, content } = answerOf(status, fields, closes);
    const body = { length: content.length, chunks: [content], trailers: [], hasArrived: true };
    return this.respond(head, this.head.method === "HEAD" ? undefined : body);
  }

  switchProtocols(head: ResponseHead): Duplex {
    this.hasSwitched = true;
    this.inform(head);
    return this.client.source.release();
  }

  abort(): void {
    this.isLast = true;
    this.client.cut();
  }
}
