import type { Duplex } from "node:stream";
import type { TLSSocket } from "node:tls";
import { errorCode, errorMessage } from "../../core/errors.ts";
import type { Authority } from "../authority.ts";
import { HelloReader, type Opening } from "../client-hello.ts";
import { denial, LOCALHOST } from "../decide.ts";
import { tellTlsDenied } from "../refusal.ts";
import { refuseOpening } from "../server-name.ts";
import type { OpenedConnection } from "./opened-connection.ts";
import { peek } from "./recognise.ts";

export const HTTP1 = "http/1.1";
export const HTTP2 = "h2";

export const isHttp = (protocol: string): boolean => protocol === HTTP1 || protocol === HTTP2;

/** Reads a client's TLS hello, and gives the protocols that it may go on in. Undefined once it has been refused. */
export async function greetClient(
  connection: OpenedConnection,
  isHttpOnly: boolean,
): Promise<{ protocols: string[]; authority: Authority } | undefined> {
  const { stream, services } = connection;
  const { host } = connection.destination;
  const hello = await readHello(stream, services.limits.helloTime);
  const isNameless = hello.kind === "hello" && hello.serverName === undefined;
  const offered = (hello.kind === "hello" && hello.protocols) || [];
  const protocols = isHttpOnly ? offered.filter(isHttp) : offered;
  const authority = await services.authority().catch(() => undefined);
  const refusal =
    (host === LOCALHOST && isNameless ? undefined : refuseOpening(hello, host)) ??
    connection.spend(host.length + protocols.join("").length);
  if (authority && !refusal) return { protocols, authority };
  const reason = `TLS to ${host} must be opened, but this run has no certificate authority.`;
  await connection.recordRefusal(refusal ?? denial("gateway.tls", reason, "Go on in a new run: cordon run --continue"));
  await tellTlsDenied(stream, services.limits.refusalTime);
  return undefined;
}

/** Completes the client's handshake. Undefined if that failed, and the connection has been cut. */
export async function acceptClient(
  connection: OpenedConnection,
  authority: Authority,
  protocol: string | undefined,
): Promise<TLSSocket | undefined> {
  const { stream, destination, services } = connection;
  const { acceptTls, identityFor } = await import("./client-tls.ts");
  try {
    const protocols = protocol ? [protocol] : undefined;
    return await acceptTls(stream, identityFor(authority, destination.host), protocols, services.limits.helloTime);
  } catch (error) {
    connection.error = `the client's TLS handshake failed: ${errorCode(error) ?? errorMessage(error)}`;
    connection.cut();
    return undefined;
  }
}

async function readHello(stream: Duplex, time: number): Promise<Opening> {
  const reader = new HelloReader();
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), time);
  const { found } = await peek(stream, patience.signal, (chunk) => reader.push(chunk));
  clearTimeout(timer);
  return found && found.kind !== "not-tls" ? found : { kind: "malformed", problem: "it was never finished" };
}
