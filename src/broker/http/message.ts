import type { Duplex } from "node:stream";
import type { Decision } from "../../core/decision.ts";
import type { RequestBody } from "./request-body.ts";

/** Names are in lower case, and a repeated header is joined by commas. */
export type Headers = Record<string, string>;

/** A request of the workload, without its token, its Host and the headers that concern only one connection. */
export interface HttpRequest {
  destination: { host: string; port: number };
  method: string;
  /** As it was sent. It has no dot segment, and servers can differ only on its escapes, `;` and `//`. */
  path: string;
  /** As it was sent, without the `?`. */
  query: string;
  headers: Headers;
  body: RequestBody;
  isWebSocket: boolean;
}

export interface OutgoingRequest {
  method: string;
  path: string;
  query?: string;
  /** Host, the length and the accepted encodings are set by the broker. */
  headers: Headers;
  body?: Buffer | StreamedBody;
  isWebSocket?: boolean;
  /** Leaves a successful response compressed, where scrubbing cannot see. Only for stored bytes that echo nothing. */
  keepsEncoding?: boolean;
}

export interface StreamedBody {
  /** Undefined if only its end will tell. */
  readonly length: number | undefined;
  chunks(): AsyncIterable<Buffer>;
}

export interface HttpResponse {
  status: number;
  /** Whoever changes a streamed body's length removes `content-length`, as `withBody` does. */
  headers: Record<string, string | string[]>;
  /** From a server it is a stream, already decompressed, which must be read or discarded. */
  body: Buffer | AsyncIterable<Buffer>;
  /** The server's connection, after a 101. */
  tunnel?: Duplex;
}

export function jsonResponse(status: number, value: unknown): HttpResponse {
  const headers = { "content-type": "application/json", "cache-control": "no-store" };
  return { status, headers, body: Buffer.from(`${JSON.stringify(value)}\n`) };
}

export function deniedResponse({ rule, reason, remedy }: Decision): HttpResponse {
  return jsonResponse(403, { error: "denied by Cordon", rule, reason, remedy });
}

/** One line, for a client whose error form has only a message. */
export function deniedText({ rule, reason }: Decision): string {
  return `denied by Cordon (${rule}): ${reason}`;
}

/** Throws if the body is larger than `most`. */
export async function readResponse({ body }: HttpResponse, most: number): Promise<Buffer> {
  if (Buffer.isBuffer(body)) return body;
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of body) {
    size += chunk.length;
    if (size > most) throw new Error(`its response is larger than ${most} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** The same response with another body, and so without the stated length. */
export function withBody(response: HttpResponse, body: string | HttpResponse["body"]): HttpResponse {
  const { "content-length": _, ...headers } = response.headers;
  return { ...response, headers, body: typeof body === "string" ? Buffer.from(body) : body };
}

const MOST_DISCARDED = 65_536;

export async function discardResponse(response: HttpResponse): Promise<void> {
  await readResponse(response, MOST_DISCARDED).catch(() => {});
}

/** The headers with these names. A provider that knows its API passes on no others. */
export function pickHeaders(headers: Headers, names: readonly string[] | RegExp): Headers {
  const isKept = (name: string): boolean => (names instanceof RegExp ? names.test(name) : names.includes(name));
  return Object.fromEntries(Object.entries(headers).filter(([name]) => isKept(name)));
}
