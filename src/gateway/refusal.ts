import type { Duplex } from "node:stream";
import type { Decision } from "../core/decision.ts";
import { waitAtMost } from "../core/wait.ts";
import { startsTls } from "./client-hello.ts";
import type { Destination } from "./decide.ts";
import { readUntil, reset, whenClosed } from "./streams.ts";

/** A fatal `access_denied` alert. Clients print its name, whereas a reset looks like a fault of the network. */
const ACCESS_DENIED = Buffer.of(21, 3, 3, 0, 2, 2, 49);
const MAX_REQUEST_LINE = 16_384;

type Protocol = "tls" | "http" | "http-head" | "unknown";

export function deniedFields({ rule, reason, remedy }: Decision): object {
  return { error: "denied by Cordon", rule, reason, remedy };
}

export function unreachableFields({ host, port }: Destination, rule: string, error: string): object {
  const remedy = /CERT|SIGNATURE/.test(error) ? "If its issuer is to be trusted, name it in network.ca." : undefined;
  return {
    error: "unreachable",
    rule,
    reason: `${host}:${port} is allowed, but could not be reached: ${error}.`,
    remedy,
  };
}

/** Tells a client, in its own protocol if that is HTTP or TLS, that it may not connect. */
export async function tellDenied(stream: Duplex, decision: Decision, patience: number): Promise<void> {
  const protocol = await readProtocol(stream, patience);
  if (protocol === "tls") return tellTlsDenied(stream, patience);
  return answer(stream, httpResponse(protocol, "403 Forbidden", deniedFields(decision)), patience);
}

export function tellTlsDenied(stream: Duplex, patience: number): Promise<void> {
  return answer(stream, ACCESS_DENIED, patience);
}

/** Tells a client that its server, though allowed, could not be reached. */
export async function tellUnreachable(stream: Duplex, fields: object, patience: number): Promise<void> {
  const protocol = await readProtocol(stream, patience);
  return answer(stream, httpResponse(protocol, "502 Bad Gateway", fields), patience);
}

/** Undefined while these first bytes could still become either. */
export function protocolOf(bytes: Buffer): Protocol | undefined {
  const isTls = startsTls(bytes);
  if (isTls !== false) return isTls && "tls";
  const text = bytes.toString("latin1", 0, MAX_REQUEST_LINE);
  const method = /^([A-Z-]{1,32}) \S+ HTTP\/1\.[01]\r?\n/.exec(text)?.[1];
  if (method) return method === "HEAD" ? "http-head" : "http";
  return text.length < MAX_REQUEST_LINE && /^[A-Z-]{1,32}( [^\n]*)?$/.test(text) ? undefined : "unknown";
}

async function readProtocol(stream: Duplex, patience: number): Promise<Protocol> {
  let bytes = Buffer.alloc(0);
  const timeUp = new AbortController();
  const timer = setTimeout(() => timeUp.abort(), patience);
  const protocol = await readUntil(stream, timeUp.signal, (chunk) => {
    bytes = Buffer.concat([bytes, chunk]);
    return protocolOf(bytes);
  });
  clearTimeout(timer);
  return protocol ?? "unknown";
}

function httpResponse(protocol: Protocol, status: string, fields: object): Buffer | undefined {
  if (protocol !== "http" && protocol !== "http-head") return undefined;
  const body = `${JSON.stringify(fields)}\n`;
  const head = [
    `HTTP/1.1 ${status}`,
    "Content-Type: application/json",
    `Content-Length: ${Buffer.byteLength(body)}`,
    "Cache-Control: no-store",
    "Connection: close",
  ];
  return Buffer.from(`${head.join("\r\n")}\r\n\r\n${protocol === "http" ? body : ""}`);
}

async function answer(stream: Duplex, reply: Buffer | undefined, patience: number): Promise<void> {
  if (!reply || !stream.writable) return reset(stream);
  // Closing on an upload that is still arriving would reset the connection, and the reply could go unread.
  stream.resume().end(reply);
  await waitAtMost(whenClosed(stream), patience);
  stream.destroy();
}
