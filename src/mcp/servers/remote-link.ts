import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { FetchLike } from "@modelcontextprotocol/sdk/shared/transport.js";
import type { JSONRPCMessage, RequestId } from "@modelcontextprotocol/sdk/types.js";
import { errorMessage } from "../../core/errors.ts";
import { pause, waitAtMost } from "../../core/wait.ts";
import { LIMITS } from "../limits.ts";
import { nestsTooDeep } from "../rpc.ts";
import { boundedBody } from "./bounded-body.ts";
import { fetchOver } from "./fetch-over.ts";
import { type Faults, JUNK, type Link, type RemoteEndpoint } from "./link.ts";

const FAREWELL_MS = 1000;
/** A server says how soon to open its stream again, and could say at once, for ever. */
const LEAST_REOPENING_MS = 250;
/** For the SDK to read what a stream held last. */
const READING_LAG_MS = 100;
const MOST_POSTS = 4 * LIMITS.requestsInFlight;

/** Streamable HTTP by the SDK, with bounds on what it reads, and word of each answer that is lost. */
export class RemoteLink implements Link {
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;
  private readonly transport: StreamableHTTPClientTransport;
  private readonly faults: Faults;
  private readonly way: { fetch: FetchLike; close?(): void };
  /** The exchanges that are open, each with the id of the request that it carries. */
  private readonly exchanges = new Map<AbortController, RequestId | undefined>();
  private lastOpening = 0;
  private isClosed = false;

  constructor(endpoint: RemoteEndpoint, faults: Faults) {
    this.faults = faults;
    this.way = "fetch" in endpoint ? { fetch: endpoint.fetch } : fetchOver(() => endpoint.connect());
    this.transport = new StreamableHTTPClientTransport(new URL(endpoint.url), {
      requestInit: { headers: endpoint.headers },
      fetch: (url, init) => this.fetch(url, init ?? {}),
    });
    this.transport.onmessage = (message) => {
      if (!nestsTooDeep(message)) this.onmessage?.(message);
      else if (!("method" in message)) faults.spoil(message.id, JUNK);
    };
  }

  start(): Promise<void> {
    return this.transport.start();
  }

  setProtocolVersion(version: string): void {
    this.transport.setProtocolVersion(version);
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (this.exchanges.size >= MOST_POSTS) return this.faults.end("leaves too many exchanges open");
    const isCancel = "method" in message && message.method === "notifications/cancelled";
    try {
      await this.transport.send(message);
    } finally {
      // A cancelled request is never answered, so its stream would stay open.
      if (isCancel) for (const [exchange, id] of this.exchanges) if (id === message.params?.requestId) exchange.abort();
    }
  }

  async close(): Promise<void> {
    this.onclose?.();
    await waitAtMost(this.transport.terminateSession(), FAREWELL_MS).catch(() => {});
    this.isClosed = true;
    await this.transport.close();
    for (const exchange of this.exchanges.keys()) exchange.abort();
    this.way.close?.();
  }

  private async fetch(url: string | URL, init: RequestInit): Promise<Response> {
    if (init.method === "GET") {
      const wait = this.lastOpening + LEAST_REOPENING_MS - Date.now();
      this.lastOpening = Date.now() + Math.max(0, wait);
      if (wait > 0) await pause(wait);
    }
    if (this.isClosed) throw new Error("The connection is closed.");
    const id = requestIdIn(init.body);
    const exchange = new AbortController();
    this.exchanges.set(exchange, id);
    exchange.signal.addEventListener("abort", () => this.exchanges.delete(exchange));
    const ended = (fault?: string): void => {
      if (this.exchanges.delete(exchange) && id !== undefined && fault) {
        setTimeout(() => this.faults.spoil(id, fault), READING_LAG_MS).unref();
      }
    };
    try {
      const response = await this.way.fetch(url, { ...init, signal: exchange.signal });
      return boundedBody(response, ended);
    } catch (error) {
      ended();
      const cause = error instanceof Error && error.cause ? error.cause : error;
      throw new Error(`cannot be reached: ${errorMessage(cause)}`);
    }
  }
}

/** The SDK writes a request's method first and its id last. */
function requestIdIn(body: RequestInit["body"]): RequestId | undefined {
  if (typeof body !== "string" || !body.startsWith('{"method"')) return undefined;
  const id = /"id":(\d+)\}$/.exec(body.slice(-32))?.[1];
  return id === undefined ? undefined : Number(id);
}
