import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { checkServerIdentity, type TLSSocket } from "node:tls";
import { type Address, hostInUrl, isLoopback } from "../../core/address.ts";
import { CordonError, errorCode, errorMessage } from "../../core/errors.ts";
import { SandboxError } from "../../sdk/errors.ts";
import { errorResponse } from "../api/errors.ts";
import { answerOn, type Bindings } from "../api/listen.ts";
import { OriginGuard } from "./origins.ts";

const LARGEST_HEADERS = 16 * 1024;
const KEEP_ALIVE_MS = 30_000;
const PROBE_AFTER_MS = 60_000;

export interface ListenLimits {
  connections: number;
  /** Milliseconds for a request's headers, and for a TLS handshake. */
  headerTime: number;
  /** Milliseconds for a whole request, body included. A response may take any time. */
  requestTime: number;
}

export const DEFAULT_LISTEN_LIMITS: ListenLimits = { connections: 2048, headerTime: 10_000, requestTime: 300_000 };

export interface ListenOptions {
  address: Address;
  /** In PEM. */
  tls?: { cert: Buffer; key: Buffer; ca?: Buffer };
  /** Only a client with a certificate for this name, from the roots in `tls.ca`, is served. */
  clientName?: string;
  /** Lets an address other than the loopback go without TLS. */
  plainHttp?: boolean;
  /** The URLs under which callers reach it, besides its own address. */
  urls?: string[];
  limits?: Partial<ListenLimits>;
  /** Paths that are answered under any Host, because a probe names an address that the server cannot know. */
  probes?: string[];
  /** Gets requests for an upgrade too. */
  fetch(request: Request, bindings: Bindings): Response | Promise<Response>;
}

export interface Listener {
  url: string;
  /** For new connections. */
  setTls(tls: NonNullable<ListenOptions["tls"]>): void;
  /** Lets responses under way go on for `graceMs`, and then cuts every connection. */
  close(graceMs?: number): Promise<void>;
}

/** Serves HTTP. Nothing reaches `fetch` with a foreign Host or Origin. */
export async function listen(options: ListenOptions): Promise<Listener> {
  const { address, tls, urls = [], probes = [] } = options;
  refuseExposed(options);
  const server = boundedServer({ ...DEFAULT_LISTEN_LIMITS, ...options.limits }, options);
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => {
    // One whose upgrade was declined comes again.
    if (!sockets.has(socket)) socket.once("close", () => sockets.delete(socket));
    sockets.add(socket);
  });
  await bind(server, address);
  const url = `${tls ? "https" : "http"}://${hostInUrl(address.host)}:${(server.address() as AddressInfo).port}`;
  const guard = new OriginGuard(url, urls);
  answerOn(server, (request, bindings) => {
    const { url: target = "", headersDistinct: headers, socket } = bindings.incoming;
    bindings.outgoing?.once("finish", () => server.listening || socket.end());
    // A whole URL there would take the place of the Host header that is checked.
    if (!target.startsWith("/")) return errorResponse(new SandboxError("invalid", "The request's target is no path."));
    const refusal = probes.includes(target) ? undefined : guard.refusal(headers.host, headers.origin);
    return refusal ? errorResponse(refusal) : options.fetch(request, bindings);
  });

  return {
    url,
    setTls: (renewed) => (server as ReturnType<typeof createSecureServer>).setSecureContext(renewed),
    async close(graceMs = 0) {
      const cut = setTimeout(() => {
        for (const socket of sockets) socket.destroy();
      }, graceMs);
      await new Promise((resolve) => server.close(resolve));
      clearTimeout(cut);
    },
  };
}

export function refuseExposed({
  address,
  tls,
  plainHttp,
}: {
  address: Address;
  tls?: object;
  plainHttp?: boolean;
}): void {
  if (tls || plainHttp || isLoopback(address.host)) return;
  throw new CordonError(`On ${address.host}, tokens would cross the network unencrypted.`, {
    remedy: "Listen on 127.0.0.1. For cordon serve, set tls, or plain_http: true behind a proxy that ends TLS.",
  });
}

function boundedServer(
  { connections, headerTime, requestTime }: ListenLimits,
  { tls, clientName }: ListenOptions,
): Server {
  const bounds = {
    maxHeaderSize: LARGEST_HEADERS,
    headersTimeout: Math.min(headerTime, requestTime),
    requestTimeout: requestTime,
    connectionsCheckingInterval: Math.ceil(Math.min(headerTime, requestTime) / 4),
    keepAliveTimeout: KEEP_ALIVE_MS,
    keepAlive: true,
    keepAliveInitialDelay: PROBE_AFTER_MS,
  };
  try {
    const secure = { ...tls, handshakeTimeout: headerTime, requestCert: clientName !== undefined };
    const server = tls ? createSecureServer({ ...bounds, ...secure }) : createServer(bounds);
    if (clientName !== undefined) {
      server.prependListener("secureConnection", (socket: TLSSocket) => {
        if (!socket.authorized || checkServerIdentity(clientName, socket.getPeerCertificate())) socket.destroy();
      });
    }
    server.maxConnections = connections;
    return server;
  } catch (cause) {
    throw new CordonError(`Cannot use the certificate and key: ${errorMessage(cause)}`, {
      remedy: "Give both in PEM form, with a key that belongs to the certificate and has no passphrase.",
      cause,
    });
  }
}

async function bind(server: Server, { host, port }: Address): Promise<void> {
  try {
    await once(server.listen(port, host), "listening");
  } catch (cause) {
    const problem = errorCode(cause) === "EADDRINUSE" ? "the port is in use." : errorMessage(cause);
    throw new CordonError(`Cannot listen on ${hostInUrl(host)}:${port}: ${problem}`, {
      remedy: "Choose another address with --listen HOST:PORT. Port 0 takes any free one.",
      cause,
    });
  }
  // Running out of descriptors while accepting must not end the process.
  server.on("error", () => {});
}
