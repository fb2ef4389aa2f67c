import type { Duplex } from "node:stream";
import { startsTls } from "../client-hello.ts";
import { readUntil } from "../streams.ts";

export type Spoken = "tls" | "http1" | "http2" | "other";

const HTTP2_PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HAPROXY_PREFACE = "\r\n\r\n\0\r\nQUIT\n";
const LOOKED_AT = 1024;
/** All that a lenient server could take for a request: any case, any blanks, no version, a PROXY line before it. */
const LIKE_A_REQUEST = /^\s*[\w!#$%&'*+.^`|~-]+[^\S\n]+(\/|\*|[a-z]+:\/)|^PROXY |^[^\n]*\sHTTP\//i;
const COULD_BECOME_ONE = /^\s*([\w!#$%&'*+.^`|~-]+([^\S\n]+([a-z]+:?)?)?)?$/i;
const REQUEST_MARK = /HTTP\/|GET\s+\//i;
const MARK_OVERLAP = 8;

/** What a client's first bytes are. Undefined while they could become more than one thing. */
export function clientSpeaks(bytes: Buffer): Spoken | undefined {
  const isTls = startsTls(bytes);
  if (isTls !== false) return isTls && "tls";
  const text = bytes.toString("latin1", 0, LOOKED_AT);
  if (text.startsWith(HTTP2_PREFACE)) return "http2";
  if (text.startsWith(HAPROXY_PREFACE)) return "http1";
  if (HTTP2_PREFACE.startsWith(text) || HAPROXY_PREFACE.startsWith(text)) return undefined;
  if (LIKE_A_REQUEST.test(text)) return "http1";
  if (!COULD_BECOME_ONE.test(text)) return "other";
  return text.length < LOOKED_AT ? undefined : "http1";
}

/** Whether a server's first bytes could be a web server's: a status line, a bare error page, TLS or SETTINGS. */
export function couldBeWebServer(bytes: Buffer): boolean {
  const text = bytes.toString("latin1", 0, 16);
  const isSettings =
    bytes.length >= 9 && bytes[0] === 0 && [4, 7].includes(bytes[3] ?? 0) && bytes.readUInt32BE(5) === 0;
  const isRecord = (bytes[0] === 21 || bytes[0] === 22) && (bytes[1] ?? 3) === 3;
  return isSettings || isRecord || "HTTP/".startsWith(text.slice(0, 5)) || /^\s*<(!doctype|html|head|h1)/i.test(text);
}

/** Finds the start of a request in bytes that were taken for another protocol, however they are cut. */
export class RequestTripwire {
  private tail = "";

  isTripped(chunk: Buffer): boolean {
    const text = (this.tail + chunk.toString("latin1")).replace(/\s+/g, " ");
    this.tail = text.slice(-MARK_OVERLAP);
    return REQUEST_MARK.test(text);
  }
}

/**
 * Shows `look` each chunk until it answers, and leaves them all to be read again.
 * `spilled` is what could not be put back, since the stream had ended.
 */
export async function peek<T>(
  stream: Duplex,
  signal: AbortSignal,
  look: (chunk: Buffer) => T | undefined,
): Promise<{ found: T | undefined; spilled: Buffer }> {
  const chunks: Buffer[] = [];
  const putBack = (): void => {
    if (chunks.length > 0 && !stream.readableEnded) stream.pause().unshift(Buffer.concat(chunks.splice(0)));
  };
  const found = await readUntil(stream, signal, (chunk) => {
    chunks.push(chunk);
    const result = look(chunk);
    // At once, or a stream with nothing more to give would end first.
    if (result !== undefined) putBack();
    return result;
  });
  putBack();
  return { found, spilled: Buffer.concat(chunks) };
}
