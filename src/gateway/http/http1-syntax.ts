import { type Header, Malformed, type RequestHead, type ResponseHead, tokensOf, valuesOf } from "./message.ts";

// RFC 9112, without any of the leniency that it permits. A head is written anew from what was parsed,
// so the next parser sees nothing that this one did not.

const REQUEST_LINE = /^([\w!#$%&'*+.^`|~-]+) ([!-~\x80-\xff]+) HTTP\/(1\.[01])$/;
const STATUS_LINE = /^HTTP\/(1\.[01]) ([1-9]\d\d)(?: ([\t -~\x80-\xff]*))?$/;
const FIELD_LINE = /^([\w!#$%&'*+.^`|~-]+):([\t -~\x80-\xff]*)$/;
const CHUNK_LINE = /^([0-9a-f]{1,12})(?:;[\t !#-~]*)?$/i;
export const MAX_HEADERS = 256;

/** How a body's end is found: by its length, by its last chunk, or by the end of the connection. */
export type Framing = number | "chunked" | "close";

/** `text` is a head without its empty line. */
export function parseRequestHead(text: string): RequestHead {
  const [first = "", ...lines] = text.split("\r\n");
  const [, method, target, version] = REQUEST_LINE.exec(first) ?? [];
  if (!method || !target) throw new Malformed("its first line is not that of an HTTP/1 request");
  return { version: version === "1.0" ? "1.0" : "1.1", method, target, headers: parseFields(lines) };
}

export function parseResponseHead(text: string): ResponseHead {
  const [first = "", ...lines] = text.split("\r\n");
  const [, version, status, phrase = ""] = STATUS_LINE.exec(first) ?? [];
  if (!status) throw new Malformed("the response is not HTTP/1");
  return { version: version === "1.0" ? "1.0" : "1.1", status: Number(status), phrase, headers: parseFields(lines) };
}

export function parseFields(lines: string[]): Header[] {
  if (lines.length > MAX_HEADERS) throw new Malformed(`it has more than ${MAX_HEADERS} headers`, 431);
  return lines.map((line) => {
    const [, name, value] = FIELD_LINE.exec(line) ?? [];
    if (name === undefined || value === undefined) throw new Malformed("a header is folded or has a forbidden byte");
    return [name, trimBlanks(value)];
  });
}

/** A quoted extension is refused, since parsers differ on where it ends. */
export function parseChunkSize(line: string): number {
  const size = CHUNK_LINE.exec(line)?.[1];
  if (size === undefined) throw new Malformed("a chunk's size is invalid");
  return Number.parseInt(size, 16);
}

export function requestFraming(head: RequestHead): Framing {
  return declaredFraming(head) ?? 0;
}

export function responseFraming(head: ResponseHead, method: string): Framing {
  if (method === "HEAD" || head.status < 200 || head.status === 204 || head.status === 304) return 0;
  return declaredFraming(head) ?? "close";
}

export function closesConnection({ version, headers }: RequestHead | ResponseHead): boolean {
  const options = tokensOf(headers, "connection");
  return options.includes("close") || (version === "1.0" && !options.includes("keep-alive"));
}

export function formatRequestHead({ method, target, version, headers }: RequestHead): Buffer {
  return formatFields(`${method} ${target} HTTP/${version}`, headers);
}

export function formatResponseHead({ version, status, phrase, headers }: ResponseHead): Buffer {
  return formatFields(`HTTP/${version} ${status} ${phrase}`, headers);
}

export function formatFields(firstLine: string, headers: readonly Header[]): Buffer {
  const lines = headers.map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.from(`${firstLine}\r\n${lines.join("")}\r\n`, "latin1");
}

function declaredFraming({ version, headers }: RequestHead | ResponseHead): Framing | undefined {
  const lengths = valuesOf(headers, "content-length");
  const codings = valuesOf(headers, "transfer-encoding");
  if (lengths.length + codings.length > 1) throw new Malformed("it states its length more than once");
  if (codings[0] !== undefined) {
    if (version !== "1.0" && codings[0].toLowerCase() === "chunked") return "chunked";
    throw new Malformed("its Transfer-Encoding is not HTTP/1.1's chunked");
  }
  if (lengths[0] === undefined) return undefined;
  // Some parsers read a leading zero as octal.
  if (!/^(0|[1-9]\d{0,14})$/.test(lengths[0])) throw new Malformed("its Content-Length is not a plain number");
  return Number(lengths[0]);
}

/** `trim` would also take a no-break space, and a pattern for it takes quadratic time. */
function trimBlanks(text: string): string {
  const isBlank = (index: number): boolean => text[index] === " " || text[index] === "\t";
  let [start, end] = [0, text.length];
  while (start < end && isBlank(start)) start++;
  while (start < end && isBlank(end - 1)) end--;
  return text.slice(start, end);
}
