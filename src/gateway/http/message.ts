import type { Duplex } from "node:stream";

/** A name and a value, in Latin-1 and with the case that they were sent in. */
export type Header = readonly [name: string, value: string];

export interface RequestHead {
  version: "1.0" | "1.1" | "2";
  method: string;
  /** The path with its query. */
  target: string;
  /** In HTTP/2, with the pseudo-headers. */
  headers: Header[];
}

export interface ResponseHead {
  version: "1.0" | "1.1" | "2";
  status: number;
  phrase: string;
  headers: Header[];
}

export interface Body {
  /** Undefined if only its end will tell. */
  length: number | undefined;
  /** Throws if the body is cut short. */
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>;
  /** Whether its first bytes are at hand, so that they can leave in one write with the head. */
  hasArrived?: boolean;
  /** Complete once the chunks have ended. */
  trailers: Header[];
}

/** One request of a client, in any version of HTTP, and the means to answer it. */
export interface Exchange {
  head: RequestHead;
  body: Body | undefined;
  /** The client will send no more. It may still be reading. */
  left: AbortSignal;
  /** Nothing can reach the client any more. */
  gone: AbortSignal;
  /** Whether more of the client's bytes wait behind this request. */
  hasMore(): boolean;
  /** Passes on a 1xx response. */
  inform(head: ResponseHead): void;
  respond(head: ResponseHead, body: Body | undefined): Promise<void>;
  /** Answers in the server's place. */
  answer(status: number, fields: object): Promise<void>;
  /** Passes on a 101 response, and gives up the connection. */
  switchProtocols(head: ResponseHead): Duplex;
  /** Ends the exchange so that the client sees a failure. */
  abort(): void;
}

/** Answers a request. Never rejects. */
export type Handler = (exchange: Exchange) => Promise<void>;

export interface Response {
  head: ResponseHead;
  body: Body | undefined;
  /** The server's connection, after a 101. */
  tunnel?: Duplex;
  /** Waits for the rest of the upload, unless the exchange failed, and frees the connection. Never rejects. */
  finish(hasFailed: boolean): Promise<void>;
}

/** Where allowed requests go. Each is sent once, whatever happens to it. */
export interface Upstream {
  send(head: RequestHead, body: Body | undefined, exchange: Exchange): Promise<Response>;
}

/** A message that breaks the protocol, or that two parsers could read differently. */
export class Malformed extends Error {
  readonly status: number;

  constructor(problem: string, status: number = 400) {
    super(problem);
    this.status = status;
  }
}

/** `name` is in lower case. */
export function valuesOf(headers: readonly Header[], name: string): string[] {
  const values: string[] = [];
  for (const [key, value] of headers) if (key.length === name.length && key.toLowerCase() === name) values.push(value);
  return values;
}

/** The members of a comma-separated header, in lower case. */
export function tokensOf(headers: readonly Header[], name: string): string[] {
  const values = valuesOf(headers, name);
  if (values.length === 0) return values;
  const list = values.join().toLowerCase();
  return list.match(/[^\t ,]+/g) ?? [];
}

export function sizeOf(headers: readonly Header[]): number {
  return headers.reduce((size, [name, value]) => size + name.length + value.length + ": \r\n".length, 0);
}

export function jsonAnswer(fields: object): { headers: Header[]; content: Buffer } {
  const content = Buffer.from(`${JSON.stringify(fields)}\n`);
  const headers: Header[] = [
    ["Content-Type", "application/json"],
    ["Content-Length", String(content.length)],
    ["Cache-Control", "no-store"],
  ];
  return { headers, content };
}
