import type { Duplex } from "node:stream";
import { createServer, type Server, type TLSSocket } from "node:tls";
import type { Authority, Identity } from "../authority.ts";
import { ignore, whenClosed } from "../streams.ts";

const MOST_HOSTS_KEPT = 64;

const identities = new WeakMap<Authority, Map<string, Identity>>();
/**
 * Reading a key and a certificate costs as much as the handshake, so a server is kept for the next client that needs
 * the same one. It makes one handshake at a time, since its events do not say which stream they are about.
 */
const spareServers = new WeakMap<Identity, { settings: string; server: Server }>();

/** The same identity each time, for the hosts that were last used. */
export function identityFor(authority: Authority, host: string): Identity {
  const kept = identities.get(authority) ?? new Map<string, Identity>();
  const identity = kept.get(host) ?? authority.issue(host);
  kept.delete(host);
  identities.set(authority, kept.set(host, identity));
  const [oldest = host] = kept.keys();
  if (kept.size > MOST_HOSTS_KEPT) kept.delete(oldest);
  return identity;
}

/** Completes the handshake of a client whose hello waits in the stream, in the server's place. */
export function acceptTls(
  stream: Duplex,
  identity: Identity,
  protocols: string[] | undefined,
  time: number,
): Promise<TLSSocket> {
  return new Promise((resolve, reject) => {
    const settings = JSON.stringify([protocols, time]);
    const spare = spareServers.get(identity);
    spareServers.delete(identity);
    // The empty `ca` saves loading Node's roots, which a server that asks for no certificate never uses.
    const options = { ...identity, ca: [], handshakeTimeout: time, ALPNProtocols: protocols };
    const server = spare?.settings === settings ? spare.server : createServer(options);
    const onFailed = (error: Error, socket: TLSSocket): void => {
      socket.on("error", ignore).destroy();
      reject(error);
    };
    server.on("tlsClientError", onFailed).once("secureConnection", (socket) => {
      spareServers.set(identity, { settings, server: server.off("tlsClientError", onFailed) });
      socket.disableRenegotiation();
      resolve(socket.on("error", () => socket.destroy()));
    });
    // Waits a turn, so that the reason in a client's last alert comes first.
    const onLeft = (): void => void setImmediate(() => reject(new Error("the client left")));
    void whenClosed(stream.once("end", onLeft)).then(onLeft);
    server.emit("connection", stream);
  });
}
