import { createServer, type ServerHttp2Stream } from "node:http2";
import type { Duplex } from "node:stream";
import { errorCode } from "../../core/errors.ts";
import { ignore, whenClosed } from "../streams.ts";
import type { FrontOptions } from "./http1-front.ts";
import { MAX_HEAD_SIZE } from "./http1-stream.ts";
import { MAX_HEADERS } from "./http1-syntax.ts";
import { DroppedStreams } from "./http2-dropped.ts";
import { abortStream, headersOf, readStream, SESSION_MEGABYTES, toFields, writeStream } from "./http2-stream.ts";
import { type Body, type Exchange, type Header, jsonAnswer, type ResponseHead, tokensOf, valuesOf } from "./message.ts";

const MAX_STREAMS = 100;
const STREAM_WINDOW = 256 * 1024;
const SESSION_WINDOW = 4 << 20;
const HTTP1_ONLY = [
  "connection",
  "keep-alive",
  "proxy-connection",
  "transfer-encoding",
  "upgrade",
  "te",
  "http2-settings",
];

/** Serves a client's streams side by side, until the connection has ended. `wire` is what lies under any TLS. */
export async function serveHttp2(socket: Duplex, wire: Duplex, options: FrontOptions): Promise<void> {
  const { handle, limits, cut } = options;
  const server = createServer({
    maxHeaderListPairs: MAX_HEADERS,
    maxSessionMemory: SESSION_MEGABYTES,
    settings: { maxConcurrentStreams: MAX_STREAMS, maxHeaderListSize: MAX_HEAD_SIZE, initialWindowSize: STREAM_WINDOW },
  });
  const work = new Set<Promise<unknown>>();
  const track = (task: Promise<unknown>): void => {
    work.add(task);
    void task.then(() => {
      work.delete(task);
      idle.refresh();
    });
  };
  let onIdle = cut;
  const idle = setTimeout(() => work.size > 0 || onIdle(), limits.idleTime);
  const unfinished = new Set<AbortController>();
  let isBroken = false;
  const dropped = new DroppedStreams(() =>
    track(options.onMalformed("the head of an HTTP/2 stream is malformed, unfinished or too large")),
  );

  server.on("session", (session) => {
    dropped.watch(session, wire);
    session.setLocalWindowSize(SESSION_WINDOW);
    // Node keeps a session whose client has only ended its side, though no stream can go on.
    socket.once("end", () => session.destroy());
    onIdle = () => {
      session.close();
      onIdle = cut;
      idle.refresh();
    };
  });
  server.on("sessionError", (error) => {
    if (!errorCode(error)?.startsWith("ERR_HTTP2")) return;
    isBroken = true;
    track(options.onMalformed(`it breaks HTTP/2 (${error.message})`));
  });
  server.on("stream", (stream: ServerHttp2Stream, _fields: unknown, flags: number, raw: string[]) => {
    dropped.arrived(stream.id ?? 0);
    const gone = new AbortController();
    const [exchange, discard] = exchangeOn(stream.on("error", ignore), headersOf(raw), flags, gone);
    unfinished.add(gone);
    track(
      handle(exchange)
        .then(discard)
        .then(() => unfinished.delete(gone)),
    );
  });
  server.emit("connection", socket);

  await whenClosed(socket);
  // An upload can outlive its stream, and a server that has stalled must not keep the run from ending.
  for (const gone of unfinished) gone.abort();
  if (!isBroken) dropped.ended();
  await Promise.all(work);
  clearTimeout(idle);
}

function exchangeOn(
  stream: ServerHttp2Stream,
  headers: Header[],
  flags: number,
  gone: AbortController,
): [Exchange, () => void] {
  let hasResponded = false;
  // Node never calls a HEAD aborted, since it ends that response's body at the start.
  stream.once("aborted", () => gone.abort()).once("close", () => (stream.rstCode || !hasResponded) && gone.abort());
  const [content, discard] = readStream(stream, headers, flags);
  const method = valuesOf(headers, ":method")[0] ?? "";
  const respond = async (head: ResponseHead, body: Body | undefined): Promise<void> => {
    const settings = { endStream: !body, waitForTrailers: body !== undefined, sendDate: false };
    stream.respond(toFields(toHttp2(head)), settings);
    hasResponded = true;
    // Under HEAD, 204, 205 and 304, Node has ended the stream already.
    if (body && !stream.writableEnded) await writeStream(stream, body);
  };
  const exchange: Exchange = {
    head: { version: "2", method, target: valuesOf(headers, ":path")[0] ?? "", headers },
    body: content?.length === 0 ? undefined : content,
    left: gone.signal,
    gone: gone.signal,
    hasMore: () => false,
    inform(head: ResponseHead): void {
      try {
        stream.additionalHeaders(toFields(toHttp2(head)));
      } catch {
        abortStream(stream);
      }
    },
    respond,
    answer(status: number, fields: object): Promise<void> {
      const { headers, content } = jsonAnswer(fields);
      return respond(
        { version: "2", status, phrase: "", headers },
        { length: content.length, chunks: [content], trailers: [] },
      );
    },
    switchProtocols(): never {
      throw new Error("HTTP/2 has no 101 response");
    },
    abort: () => abortStream(stream),
  };
  return [exchange, discard];
}

function toHttp2({ status, headers }: ResponseHead): Header[] {
  const dropped = [":status", ...HTTP1_ONLY, ...tokensOf(headers, "connection")];
  return [[":status", String(status)], ...headers.filter(([name]) => !dropped.includes(name.toLowerCase()))];
}
