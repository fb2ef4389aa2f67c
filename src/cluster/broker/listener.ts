import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import type { SecureContextOptions, TLSSocket } from "node:tls";
import { CordonError, errorMessage } from "../../core/errors.ts";
import type { Log } from "../../core/log.ts";
import { PROTOCOL } from "./protocol.ts";
import type { BrokerSettings } from "./settings.ts";

const GREETING_MS = 10_000;
const REREAD_MS = 10_000;

export interface BrokerListener {
  port: number;
  /** Links that have begun are left to their owner. */
  close(): void;
}

export interface ListenerEvents {
  /** Undefined if it is ready. */
  whyNotReady(): string | undefined;
  onReplica(socket: Socket): void;
  log: Log;
}

/** One TLS port. Anyone can ask about its health, and only a replica's certificate gets a link. */
export async function listenForReplicas(settings: BrokerSettings, events: ListenerEvents): Promise<BrokerListener> {
  const { address, replicas } = settings;
  let files = readFiles(settings);
  const options = { requestCert: true, rejectUnauthorized: false, handshakeTimeout: GREETING_MS };
  const server = createServer({ ...files, ...options }, ({ url }, response) => {
    const problem = url === "/readyz" ? events.whyNotReady() : undefined;
    const [status, text] = url === "/readyz" || url === "/healthz" ? [200, "ok"] : [404, "There is no such path."];
    response.writeHead(problem ? 503 : status, { "content-type": "text/plain", connection: "close" });
    response.end(`${problem ?? text}\n`);
  }).setTimeout(GREETING_MS);
  server.on("upgrade", ({ headers }, stream, early) => {
    const socket = (stream as TLSSocket).on("error", () => {});
    const name = socket.getPeerX509Certificate()?.checkHost(replicas.name, { subject: "never", wildcards: false });
    if (!socket.authorized || !name) return refuse(socket, "403 Forbidden", "it takes only a replica's certificate");
    if (headers.upgrade !== PROTOCOL) return refuse(socket, "400 Bad Request", `it speaks only ${PROTOCOL}`);
    socket.write(`HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: ${PROTOCOL}\r\n\r\n`);
    if (early.length > 0) socket.unshift(early);
    events.onReplica(socket.setNoDelay().once("end", () => socket.destroy()));
  });
  await once(server.listen(address.port, address.host), "listening").catch((cause: unknown) => {
    throw new CordonError(`Cannot listen on ${address.host}:${address.port}: ${errorMessage(cause)}`, { cause });
  });
  const rereading = setInterval(() => {
    try {
      const now = readFiles(settings);
      if (JSON.stringify(now) !== JSON.stringify(files)) server.setSecureContext(now);
      files = now;
    } catch (error) {
      events.log(`The old certificate stays: ${errorMessage(error)}`);
    }
  }, REREAD_MS).unref();
  return {
    port: (server.address() as AddressInfo).port,
    close(): void {
      clearInterval(rereading);
      server.close().closeAllConnections();
    },
  };
}

function refuse(socket: Socket, status: string, why: string): void {
  socket.end(`HTTP/1.1 ${status}\r\nconnection: close\r\ncontent-length: ${why.length}\r\n\r\n${why}`, () =>
    socket.destroy(),
  );
}

function readFiles({ tls, replicas }: BrokerSettings): SecureContextOptions {
  const [cert, key, ca] = [tls.cert, tls.key, replicas.ca].map((path) => {
    let text: string;
    try {
      text = readFileSync(path, "utf8");
    } catch (cause) {
      throw new CordonError(`Cannot read ${path}: ${errorMessage(cause)}`, { cause });
    }
    // No roots would mean the public ones.
    if (!text.includes("-----BEGIN ")) throw new CordonError(`${path} is not a PEM file.`);
    return text;
  });
  return { cert, key, ca, minVersion: "TLSv1.3" };
}
