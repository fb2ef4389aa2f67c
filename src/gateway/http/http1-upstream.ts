import type { Duplex } from "node:stream";
import { ignore, onAbort, reset, whenClosed } from "../streams.ts";
import { ByteSource } from "./byte-source.ts";
import { readBody, readHead, writeMessage } from "./http1-stream.ts";
import {
  closesConnection,
  formatRequestHead,
  parseResponseHead,
  requestFraming,
  responseFraming,
} from "./http1-syntax.ts";
import {
  type Body,
  type Exchange,
  type Header,
  Malformed,
  type RequestHead,
  type Response,
  type ResponseHead,
  tokensOf,
  type Upstream,
  valuesOf,
} from "./message.ts";

const MAX_IDLE_LINKS = 8;
const MAX_INTERIM_RESPONSES = 16;

interface Link {
  stream: Duplex;
  source: ByteSource;
  /** Called when the server ends its side. */
  onEnded: () => void;
}

/** A server's HTTP/1 connections, for one client connection. An HTTP/1 client only ever needs one. */
export class Http1Upstream implements Upstream {
  private readonly open: () => Promise<Duplex>;
  private readonly idle: Link[] = [];

  constructor(open: () => Promise<Duplex>, first: Duplex | undefined) {
    this.open = open;
    if (first) this.keep(linkTo(first));
  }

  async send(request: RequestHead, body: Body | undefined, exchange: Exchange): Promise<Response> {
    const head = request.version === "2" ? toHttp1(request, body) : request;
    const outgoing = requestFraming(head);
    const link = this.takeIdle() ?? linkTo(await this.open());
    const { stream, source } = link;
    const stops = [onAbort(exchange.gone, () => reset(stream))];
    let failure: unknown;
    let [isSent, isRead, isOver] = [false, false, false];
    const serverEnded = new Promise<void>((resolve) => (link.onEnded = resolve));
    const upload = writeMessage(stream, formatRequestHead(head), body, outgoing).then(
      () => {
        isSent = true;
        // The server learns of a client that has closed as it would without the gateway.
        if (!isOver) stops.push(onAbort(exchange.left, () => exchange.hasMore() || stream.end()));
      },
      (error: unknown) => {
        // A server that stopped reading may have said why.
        if (!stream.writable) return;
        failure = error;
        reset(stream);
      },
    );
    const stop = (): void => {
      isOver = true;
      for (const one of stops) one();
    };

    try {
      const response = await finalResponse(source, exchange);
      if (response.status === 101) {
        if (!isWebSocket(head) || !isWebSocket(response)) throw new Malformed("the server switched protocols unasked");
        stop();
        return { head: response, body: undefined, tunnel: source.release(), finish: async () => reset(stream) };
      }
      const finish = async (hasFailed: boolean): Promise<void> => {
        if (!hasFailed && !isSent) await Promise.race([upload, serverEnded]);
        stop();
        if (hasFailed || !isSent || !isRead) reset(stream);
        else if (closesConnection(head) || closesConnection(response)) retire(stream);
        else this.keep(link);
      };
      const framing = responseFraming(response, head.method);
      return { head: response, body: readBody(source, framing, () => (isRead = true)), finish };
    } catch (error) {
      stop();
      reset(stream);
      throw failure ?? (error instanceof Malformed ? new Error(`its response is malformed: ${error.message}`) : error);
    }
  }

  private keep(link: Link): void {
    link.onEnded = () => link.stream.destroy();
    if (link.source.isQuiet && this.idle.length < MAX_IDLE_LINKS) this.idle.push(link);
    else retire(link.stream);
  }

  /** A server may close an idle connection, as while a request waits for a person. */
  private takeIdle(): Link | undefined {
    for (let link = this.idle.pop(); link; link = this.idle.pop()) {
      if (link.source.isQuiet) return link;
      link.stream.destroy();
    }
    return undefined;
  }
}

function linkTo(stream: Duplex): Link {
  const link: Link = { stream, onEnded: ignore, source: new ByteSource(stream) };
  stream.once("end", () => link.onEnded());
  void whenClosed(stream).then(() => link.onEnded());
  return link;
}

function retire(stream: Duplex): void {
  if (stream.writable) stream.end(() => stream.destroy());
  else stream.destroy();
}

async function finalResponse(source: ByteSource, exchange: Exchange): Promise<ResponseHead> {
  for (let count = 0; count <= MAX_INTERIM_RESPONSES; count++) {
    const first = await source.read();
    if (!first) throw new Error("it closed the connection without a response");
    source.putBack(first);
    const head = parseResponseHead(await readHead(source));
    if (head.status >= 200 || head.status === 101) return head;
    exchange.inform(head);
  }
  throw new Malformed("it has too many interim responses");
}

function isWebSocket({ headers }: RequestHead | ResponseHead): boolean {
  return tokensOf(headers, "upgrade").join() === "websocket";
}

/** RFC 9113, sections 8.2.3 and 8.3.1. */
function toHttp1(head: RequestHead, body: Body | undefined): RequestHead {
  const host = valuesOf(head.headers, ":authority")[0] ?? valuesOf(head.headers, "host")[0] ?? "";
  const rest = head.headers.filter(([name]) => !/^(:|(host|cookie|te)$)/.test(name));
  const headers: Header[] = [["host", host], ...rest];
  const cookies = valuesOf(head.headers, "cookie");
  if (cookies.length > 0) headers.push(["cookie", cookies.join("; ")]);
  if (body && body.length === undefined) headers.push(["transfer-encoding", "chunked"]);
  return { ...head, version: "1.1", headers };
}
