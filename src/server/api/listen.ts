import { type IncomingMessage, type Server, type ServerResponse, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { TLSSocket } from "node:tls";
import { getRequestListener } from "@hono/node-server";
import { invalid } from "../../sdk/errors.ts";
import { joinStreams } from "../../sdk/join-streams.ts";
import { TUNNEL_PROTOCOL } from "../../sdk/remote/wire.ts";
import { errorResponse } from "./errors.ts";

export interface Bindings {
  incoming: IncomingMessage;
  /** Missing in a request for a tunnel. */
  outgoing?: ServerResponse;
  /** Only in a request for a tunnel: gives it its far end. */
  join?: (inside: Duplex) => void;
}

type Handler = (request: Request, bindings: Bindings) => Response | Promise<Response>;

/**
 * Has `handler`, such as a Hono app's `fetch`, answer the requests and upgrades of an HTTP or HTTPS server.
 * Returns a function that ends the tunnels, which `closeAllConnections` does not know of.
 */
export function answerOn(server: Server, handler: Handler): () => void {
  const tunnels = new Set<Duplex>();
  const listener = getRequestListener((request, bindings) => handler(request, bindings as Bindings), {
    overrideGlobalObjects: false,
  });
  server.on("request", listener);
  server.on("upgrade", (incoming, socket, head) => {
    socket.unshift(head);
    const isTunnel = incoming.method === "GET" && incoming.headers.upgrade?.toLowerCase() === TUNNEL_PROTOCOL;
    if (!isTunnel) return declineUpgrade(server, incoming, socket);
    tunnels.add(socket);
    socket.on("error", () => {}).on("close", () => tunnels.delete(socket));
    tunnel(handler, incoming, socket).catch(() => socket.destroy());
  });
  return () => {
    for (const socket of tunnels) socket.destroy();
  };
}

/** Some clients offer HTTP/2 with every request. The server reads theirs again, without the offer. */
function declineUpgrade(server: Server, incoming: IncomingMessage, socket: Duplex): void {
  const headers = headersOf(incoming).filter(([name]) => name.toLowerCase() !== "upgrade");
  const start = `${incoming.method} ${incoming.url} HTTP/${incoming.httpVersion}`;
  socket.unshift(headOf(start, headers));
  server.emit(socket instanceof TLSSocket ? "secureConnection" : "connection", socket);
}

async function tunnel(handler: Handler, incoming: IncomingMessage, socket: Duplex): Promise<void> {
  const leaving = new AbortController();
  const leave = (): void => leaving.abort();
  socket.once("close", leave);
  let inside: Duplex | undefined;
  const bindings: Bindings = { incoming, join: (given) => (inside = given.on("error", () => {})) };
  const request = requestOf(incoming, leaving.signal);
  const response = await (request ? handler(request, bindings) : errorResponse(invalid("host", "It is no host.")));
  socket.off("close", leave);
  if (inside && response.ok && !socket.destroyed) {
    const headers = Object.entries({ connection: "Upgrade", upgrade: TUNNEL_PROTOCOL });
    socket.write(headOf("HTTP/1.1 101 Switching Protocols", headers));
    return joinStreams(socket, inside);
  }
  inside?.destroy();
  if (response.ok) await response.body?.cancel();
  await refuse(socket, response.ok ? errorResponse(invalid("upgrade", "This route is no tunnel.")) : response);
}

function requestOf(incoming: IncomingMessage, signal: AbortSignal): Request | undefined {
  const { host } = incoming.headers;
  const url = `${incoming.socket instanceof TLSSocket ? "https" : "http"}://${host}${incoming.url}`;
  if (!host || /[/\\?#@]/.test(host) || !incoming.url?.startsWith("/") || !URL.canParse(url)) return undefined;
  return new Request(url, { headers: headersOf(incoming), signal });
}

async function refuse(socket: Duplex, response: Response): Promise<void> {
  const body = Buffer.from(await response.arrayBuffer());
  const headers = new Headers(response.headers);
  headers.set("connection", "close");
  headers.set("content-length", String(body.length));
  socket.write(headOf(`HTTP/1.1 ${response.status} ${STATUS_CODES[response.status]}`, [...headers]));
  socket.end(body, () => socket.destroy());
}

function headersOf({ rawHeaders }: IncomingMessage): [string, string][] {
  return rawHeaders.flatMap((name, at) => (at % 2 ? [] : [[name, rawHeaders[at + 1] as string]]));
}

function headOf(start: string, headers: [string, string][]): Buffer {
  return Buffer.from([start, ...headers.map(([name, value]) => `${name}: ${value}`), "", ""].join("\r\n"), "latin1");
}
