import { type ClientHttp2Session, type ClientHttp2Stream, connect } from "node:http2";
import type { Duplex } from "node:stream";
import { ignore, onAbort, whenClosed } from "../streams.ts";
import { MAX_HEADERS } from "./http1-syntax.ts";
import { abortStream, headersOf, readStream, SESSION_MEGABYTES, toFields, writeStream } from "./http2-stream.ts";
import {
  type Body,
  type Exchange,
  type RequestHead,
  type Response,
  type ResponseHead,
  type Upstream,
  valuesOf,
} from "./message.ts";

/** The default of 64 KiB would hold a download to that much for each round trip. */
const STREAM_WINDOW = 2 << 20;
/** A client that does not read leaves a window's worth with the gateway, so only a few requests get the large one. */
const CROWDED_WINDOW = 256 * 1024;
const CROWD = 64;
const SESSION_WINDOW = 16 << 20;

/** A server's HTTP/2 connection, for one client connection. It is replaced when the server has ended it. */
export class Http2Upstream implements Upstream {
  private readonly open: () => Promise<Duplex>;
  private readonly load: { readonly requests: number };
  private narrowed: ClientHttp2Session | undefined;
  private session: ClientHttp2Session | undefined;
  private opening: Promise<ClientHttp2Session> | undefined;

  constructor(open: () => Promise<Duplex>, first: Duplex | undefined, load: { readonly requests: number }) {
    this.load = load;
    this.open = open;
    this.session = first?.writable ? startSession(first) : undefined;
  }

  async send(head: RequestHead, body: Body | undefined, exchange: Exchange): Promise<Response> {
    const session = await this.liveSession();
    if (exchange.gone.aborted) throw new Error("the client left");
    if (this.load.requests > CROWD && this.narrowed !== session) {
      this.narrowed = session;
      session.settings({ initialWindowSize: CROWDED_WINDOW });
    }
    const settings = { endStream: !body, waitForTrailers: body !== undefined };
    const stream = session.request(toFields(head.headers), settings).on("error", ignore);
    const stop = onAbort(exchange.gone, () => abortStream(stream));
    let failure: unknown;
    const upload =
      body &&
      writeStream(stream, body).catch((error: unknown) => {
        // A server that stopped reading may have said why.
        if (stream.closed) return;
        failure = error;
        abortStream(stream);
      });
    const response = await responseOn(stream, exchange);
    if (!response) {
      stop();
      throw failure ?? stream.errored ?? new Error("it ended the stream without a response");
    }
    const finish = async (hasFailed: boolean): Promise<void> => {
      response.discard();
      if (hasFailed) abortStream(stream);
      else if (upload) await Promise.race([upload, whenClosed(stream)]);
      stop();
    };
    return { head: response.head, body: response.body, finish };
  }

  private async liveSession(): Promise<ClientHttp2Session> {
    if (this.session && !this.session.closed && !this.session.destroyed) return this.session;
    this.opening ??= this.open()
      .then((socket) => (this.session = startSession(socket)))
      .finally(() => (this.opening = undefined));
    return this.opening;
  }
}

function startSession(socket: Duplex): ClientHttp2Session {
  // Each request brings its own :scheme and :authority, so this address is never used.
  const session = connect("http://upstream.invalid", {
    createConnection: () => socket,
    maxHeaderListPairs: MAX_HEADERS,
    maxSessionMemory: SESSION_MEGABYTES,
    settings: { enablePush: false, initialWindowSize: STREAM_WINDOW },
  });
  socket.once("end", () => socket.destroy());
  return session
    .on("error", ignore)
    .once("connect", () => session.destroyed || session.setLocalWindowSize(SESSION_WINDOW));
}

interface Answered {
  head: ResponseHead;
  body: Body | undefined;
  discard(): void;
}

function responseOn(stream: ClientHttp2Stream, exchange: Exchange): Promise<Answered | undefined> {
  const headOf = (raw: string[]): ResponseHead => {
    const headers = headersOf(raw);
    return { version: "2", status: Number(valuesOf(headers, ":status")[0]), phrase: "", headers };
  };
  return new Promise((resolve) => {
    stream.on("headers", (_fields: unknown, _flags: number, raw: string[]) => exchange.inform(headOf(raw)));
    stream.once("response", (_fields: unknown, flags: number, raw: string[]) => {
      const head = headOf(raw);
      const [body, discard] = readStream(stream, head.headers, flags);
      resolve({ head, body, discard });
    });
    stream.once("close", () => resolve(undefined));
  });
}
