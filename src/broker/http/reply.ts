import { type ServerResponse, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { LISTED_HEADER } from "../../core/capability.ts";
import { noteTraffic } from "../../core/garbage.ts";
import { drained } from "../drained.ts";
import type { Secrets } from "../secrets.ts";
import type { RawResponse } from "../upstream.ts";
import type { HttpResponse } from "./message.ts";
import { scrubFrames } from "./websocket.ts";

/** The way back to one request's client. A method that rejects has left the response unfinished. */
export class Reply {
  private readonly response: ServerResponse;
  private readonly stream: Duplex;

  constructor(response: ServerResponse, stream: Duplex) {
    this.response = response;
    this.stream = stream;
  }

  /** All that a provider answers leaves through here. */
  async scrubbed({ status, headers, body, tunnel }: HttpResponse, secrets: Secrets): Promise<void> {
    const fields = Object.entries(headers)
      .flatMap(([name, values]) => [values].flat().flatMap((value) => [name, value]))
      .map((text) => secrets.scrubText(text, "latin1"));
    if (tunnel) return this.join([...fields, "connection", "Upgrade"], tunnel, scrubFrames(tunnel, secrets));
    if (!Buffer.isBuffer(body)) {
      return this.send(status, undefined, fields, scrubbedChunks(body, Number(headers["content-length"]), secrets));
    }
    const hasLength = this.response.req.method === "HEAD" && "content-length" in headers;
    for (let index = 0; index < fields.length; index += 2) {
      this.response.appendHeader(fields[index] as string, fields[index + 1] as string);
    }
    if (!hasLength) this.response.setHeader("content-length", body.length);
    this.response.writeHead(status).end(secrets.scrub(body));
  }

  /** For a request that was given no credential. */
  unchanged({ message, tunnel }: RawResponse): Promise<void> {
    const fields = [LISTED_HEADER, "passed", ...message.rawHeaders];
    if (tunnel) return this.join(fields, tunnel, tunnel);
    return this.send(message.statusCode ?? 502, message.statusMessage, fields, message);
  }

  /** Ends the connection so that the client sees a failure. */
  abort(): void {
    this.stream.destroy();
  }

  private async send(
    status: number,
    phrase: string | undefined,
    fields: string[],
    chunks: AsyncIterable<Buffer>,
  ): Promise<void> {
    const { response } = this;
    response.writeHead(status, phrase ?? STATUS_CODES[status] ?? "", fields);
    // The head leaves with the first bytes, unless those keep it waiting.
    const flushing = setImmediate(() => response.flushHeaders());
    for await (const chunk of chunks) {
      clearImmediate(flushing);
      noteTraffic(chunk.length);
      if (response.destroyed) throw new Error("the client left");
      if (chunk.length === 0) response.flushHeaders();
      else if (!response.write(chunk)) await drained(response);
    }
    clearImmediate(flushing);
    response.end();
  }

  private async join(fields: string[], tunnel: Duplex, inward: AsyncIterable<Buffer>): Promise<void> {
    const lines = fields.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`));
    this.stream.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join("")}\r\n`, "latin1");
    this.stream.once("close", () => tunnel.destroy()).pipe(tunnel);
    await pipeline(inward, this.stream);
  }
}

/** Where `length` is known, the last chunk leaves in one piece. */
async function* scrubbedChunks(body: AsyncIterable<Buffer>, length: number, secrets: Secrets): AsyncGenerator<Buffer> {
  const scrub = secrets.stream();
  let size = 0;
  for await (const chunk of body) {
    size += chunk.length;
    yield scrub(chunk, size === length);
  }
  const rest = scrub(Buffer.alloc(0), true);
  if (rest.length > 0) yield rest;
}
