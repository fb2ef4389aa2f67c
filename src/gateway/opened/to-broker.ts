import type { Duplex } from "node:stream";
import { waitAtMost } from "../../core/wait.ts";
import { Http1Upstream } from "../http/http1-upstream.ts";
import { whenClosed } from "../streams.ts";
import { acceptClient, greetClient, HTTP1, HTTP2 } from "./client-greeting.ts";
import { serveRequests } from "./front.ts";
import type { OpenedConnection } from "./opened-connection.ts";
import { clientSpeaks, peek, type Spoken } from "./recognise.ts";

/** Carries a connection whose requests go to the broker, until it has ended. The broker dials the server. */
export async function carryToBroker(connection: OpenedConnection, open: () => Duplex): Promise<void> {
  const { stream, services } = connection;
  const links = new Set<Duplex>();
  const upstream = new Http1Upstream(async () => {
    const link = open();
    links.add(link.once("close", () => links.delete(link)));
    return link;
  }, undefined);
  try {
    const spoken = await firstWords(connection, stream);
    if (spoken !== "tls") return await serveRequests(connection, "http", stream, spoken, upstream);
    const greeting = await greetClient(connection, true);
    const protocol = [HTTP1, HTTP2].find((name) => greeting?.protocols.includes(name));
    const client = greeting && (await acceptClient(connection, greeting.authority, protocol));
    if (!client) return;
    const inner = protocol ? (protocol === HTTP2 ? "http2" : "http1") : await firstWords(connection, client);
    await serveRequests(connection, "https", client, inner, upstream);
    if (client.destroyed) await waitAtMost(whenClosed(stream), services.limits.refusalTime);
  } finally {
    for (const link of links) link.destroy();
  }
}

async function firstWords({ services }: OpenedConnection, client: Duplex): Promise<Spoken> {
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), services.limits.idleTime);
  let bytes = Buffer.alloc(0);
  const { found } = await peek(client, patience.signal, (chunk) => {
    bytes = Buffer.concat([bytes, chunk]);
    return clientSpeaks(bytes);
  });
  clearTimeout(timer);
  return found ?? "other";
}
