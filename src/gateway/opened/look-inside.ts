import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { TLSSocket } from "node:tls";
import { errorCode } from "../../core/errors.ts";
import { waitAtMost } from "../../core/wait.ts";
import { startsTls } from "../client-hello.ts";
import { Http1Upstream } from "../http/http1-upstream.ts";
import type { Upstream } from "../http/message.ts";
import { whenClosed } from "../streams.ts";
import { acceptClient, greetClient, HTTP1, HTTP2, isHttp } from "./client-greeting.ts";
import { serveRequests } from "./front.ts";
import type { OpenedConnection } from "./opened-connection.ts";
import { clientSpeaks, couldBeWebServer, peek, type Spoken } from "./recognise.ts";
import { carryUndecoded } from "./undecoded.ts";

/** The two sides of a connection, at one depth: as they came, or inside TLS. */
interface Sides {
  scheme: "http" | "https";
  client: Duplex;
  /** An error here is told to the first request that is allowed. */
  server: Duplex | Error;
  /** Another connection like `server`. */
  open(): Promise<Duplex>;
  /** What ALPN settled on each side, if it was HTTP. */
  clientSpeaks?: "http1" | "http2";
  serverSpeaks?: "http1" | "http2";
}

/** Carries a connection on which requests must be judged, until it has ended. */
export async function lookInside(connection: OpenedConnection, server: Socket | Error): Promise<void> {
  await carry(connection, { scheme: "http", client: connection.stream, server, open: () => connection.dial() });
}

async function carry(connection: OpenedConnection, sides: Sides): Promise<void> {
  const { client, server } = sides;
  const { found, spilled } = sides.clientSpeaks
    ? { found: sides.clientSpeaks, spilled: Buffer.alloc(0) }
    : await recognise(connection, sides);
  if (found === "tls" && sides.scheme === "http") return openTls(connection, server as Socket | Error);
  if (found === undefined) return connection.cut();
  if (found === "other" && !connection.refuseUnseen()) {
    return server instanceof Error ? connection.cut() : carryUndecoded(connection, client, server, spilled);
  }
  const upstream = await upstreamOf(connection, sides, found);
  await serveRequests(connection, sides.scheme, client, found, upstream, spilled.length);
}

/** Undefined if neither side ever says anything. */
async function recognise(
  connection: OpenedConnection,
  sides: Sides,
): Promise<{ found: Spoken | undefined; spilled: Buffer }> {
  const { client, server } = sides;
  const { limits } = connection.services;
  const over = new AbortController();
  const mayBeOther = !connection.refuseUnseen();
  let bytes = Buffer.alloc(0);
  let fallback: Spoken | undefined;
  let timer: NodeJS.Timeout | undefined;
  const giveUp = (time: number, spoken: Spoken | undefined): void => {
    clearTimeout(timer);
    if (over.signal.aborted) return;
    timer = setTimeout(() => {
      fallback = spoken;
      over.abort();
    }, time);
  };
  if (server instanceof Error || !mayBeOther) giveUp(mayBeOther ? limits.refusalTime : limits.idleTime, undefined);

  const greeting =
    mayBeOther && !(server instanceof Error)
      ? peek(server, over.signal, couldBeWebServer).then(({ found }) => {
          if (found === false) giveUp(0, "other");
          else if (bytes.length === 0) giveUp(found ? limits.idleTime : limits.refusalTime, undefined);
        })
      : undefined;
  const { found, spilled } = await peek(client, over.signal, (chunk) => {
    // A word with no end is what some simple protocols send, and then they wait.
    if (bytes.length === 0) giveUp(mayBeOther ? limits.refusalTime : limits.headTime, "other");
    bytes = Buffer.concat([bytes, chunk]);
    return clientSpeaks(bytes);
  });
  over.abort();
  clearTimeout(timer);
  await greeting;
  const spoken = found ?? (client.readableEnded ? "other" : fallback);
  const couldBeTls = bytes.length > 0 && startsTls(bytes) !== false;
  return { found: spoken === "other" && couldBeTls ? "tls" : spoken, spilled };
}

async function upstreamOf(
  { services }: OpenedConnection,
  { server, open, serverSpeaks }: Sides,
  clientSpeaks: Spoken,
): Promise<Upstream> {
  let failure = server instanceof Error ? server : undefined;
  const next = (): Promise<Duplex> => {
    const known = failure;
    failure = undefined;
    return known ? Promise.reject(known) : open();
  };
  const first = server instanceof Error ? undefined : server;
  if ((serverSpeaks ?? clientSpeaks) !== "http2") return new Http1Upstream(next, first);
  return new (await import("../http/http2-upstream.ts")).Http2Upstream(next, first, services.load);
}

/** The server's handshake comes first, so that the client is given the protocol that the server chose. */
async function openTls(connection: OpenedConnection, socket: Socket | Error): Promise<void> {
  const { stream, destination, services, signal } = connection;
  const { host } = destination;
  const { limits } = services;
  const greeting = await greetClient(connection, connection.refuseUnseen() !== undefined);
  if (!greeting) return;
  const passed = greeting.protocols;

  const { connectTls } = await import("../server-tls.ts");
  const roots = await services.roots();
  const secure = (plain: Socket, protocols: string[]): Promise<TLSSocket> =>
    connectTls(plain, { host, roots, protocols, time: limits.dialTime, signal });
  const needsFallback = passed.includes(HTTP2) && !passed.includes(HTTP1);
  const handshake = async (): Promise<TLSSocket> => {
    if (socket instanceof Error) throw socket;
    // A server may hang up on a client that is slow to start.
    const plain = socket.readable ? socket : await connection.dial();
    return secure(plain, needsFallback ? [...passed, HTTP1] : passed);
  };
  const server = await handshake().catch((error: Error) => error);
  if (server instanceof Error) connection.error = errorCode(server) ?? server.message;
  const chosen = server instanceof Error ? undefined : server.alpnProtocol || undefined;
  const protocol = [chosen, HTTP1, HTTP2].find((name) => name !== undefined && passed.includes(name));
  const serverProtocol = server instanceof Error ? protocol : chosen;

  const client = await acceptClient(connection, greeting.authority, protocol);
  if (!client) return;
  await carry(connection, {
    scheme: "https",
    client,
    server,
    open: async () => {
      const again = await secure(await connection.dial(), serverProtocol ? [serverProtocol] : []);
      if (serverProtocol !== HTTP2 || again.alpnProtocol === HTTP2) return again;
      again.destroy();
      throw new Error("it does not speak HTTP/2");
    },
    clientSpeaks: protocol === HTTP2 ? "http2" : protocol === HTTP1 ? "http1" : undefined,
    serverSpeaks: serverProtocol === HTTP2 ? "http2" : protocol && isHttp(protocol) ? "http1" : undefined,
  });
  // TLS is done before its last bytes have left the stream underneath.
  if (client.destroyed) await waitAtMost(whenClosed(stream), limits.refusalTime);
}
