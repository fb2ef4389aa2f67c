import { isIPv4 } from "node:net";
import type { Duplex } from "node:stream";
import type { Decision } from "../core/decision.ts";
import { canonicalHost } from "../core/host.ts";
import { HelloReader, type Opening, startsTls } from "./client-hello.ts";
import { denial } from "./decide.ts";
import { readUntil } from "./streams.ts";

export interface Screened {
  /** What was read from the client, and has yet to be passed on. */
  bytes: Buffer;
  refusal: Decision | undefined;
}

/**
 * Holds back a client's first bytes until they are known not to be TLS for another host. A client may be
 * silent for as long as it likes, as when the server speaks first; `helloTime` runs from its first byte.
 */
export async function screenClient(stream: Duplex, host: string, helloTime: number): Promise<Screened> {
  const reader = new HelloReader();
  const patience = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const opening = await readUntil(stream, patience.signal, (chunk) => {
    timer ??= setTimeout(() => patience.abort(), helloTime);
    return reader.push(chunk);
  });
  clearTimeout(timer);
  const { bytes } = reader;
  if (opening) return { bytes, refusal: refuseOpening(opening, host) };
  // A few bytes that could have become a hello are harmless once nothing can follow them.
  if (!patience.signal.aborted && !startsTls(bytes)) return { bytes, refusal: undefined };
  return { bytes, refusal: refuseOpening({ kind: "malformed", problem: "it was never finished" }, host) };
}

export function refuseOpening(opening: Opening, host: string): Decision | undefined {
  if (opening.kind === "not-tls") return undefined;
  if (opening.kind === "malformed") {
    return denial("gateway.sni", `The TLS hello for ${host} is malformed: ${opening.problem}.`);
  }
  const remedy = "Have the client connect to the name that it sends as its TLS server name (SNI).";
  if (opening.serverName === undefined) {
    if (isIPv4(host)) return undefined;
    const reason = `The TLS hello for ${host} names no server.`;
    return denial("gateway.sni", reason, `Have the client send ${host} as its TLS server name (SNI).`);
  }
  // The server sees these very bytes, so a name that equals the host only after IDNA mapping will not do.
  const named = /^[\w.-]+$/.test(opening.serverName) ? canonicalHost(opening.serverName) : undefined;
  if (named === host) return undefined;
  return denial("gateway.sni", `The TLS hello for ${host} names ${named ?? "an invalid host"} instead.`, remedy);
}
