import { lookup } from "node:dns/promises";
import type { Socket } from "node:net";
import { unescape as percentDecode } from "node:querystring";
import { errorCode, errorMessage } from "../core/errors.ts";
import { portOfUrl } from "../core/host.ts";
import type { UpstreamProxy } from "../core/policy.ts";
import { waitAtMost } from "../core/wait.ts";
import { alternateFamilies } from "./admission.ts";
import type { Destination } from "./decide.ts";
import { dial } from "./dial.ts";
import { ByteSource } from "./http/byte-source.ts";
import { readHead } from "./http/http1-stream.ts";
import { formatFields } from "./http/http1-syntax.ts";
import type { Header } from "./http/message.ts";
import type { Services } from "./services.ts";
import { onAbort } from "./streams.ts";

type ProxyServices = Pick<Services, "policy" | "limits" | "roots">;

/** A tunnel to the destination, by CONNECT. The workload can read an error, so none holds the proxy's own words. */
export async function dialThrough(
  proxy: UpstreamProxy,
  destination: Destination,
  services: ProxyServices,
  signal: AbortSignal,
): Promise<Socket> {
  try {
    const url = new URL(proxy.url);
    const socket = await dialProxy(url, services, signal);
    const stop = onAbort(signal, () => socket.destroy());
    const status = await waitAtMost(askForTunnel(socket, url, destination), services.limits.dialTime)
      .catch((error: unknown) => errorCode(error) ?? errorMessage(error))
      .finally(stop);
    if (typeof status === "number" && status >= 200 && status < 300) return socket;
    socket.destroy();
    throw new Error(typeof status === "number" ? `status ${status}` : (status ?? "ETIMEDOUT"));
  } catch (error) {
    throw new Error(`network.proxy gave ${errorCode(error) ?? errorMessage(error)}`);
  }
}

/** The person named the proxy, so its address may be a private one. */
async function dialProxy(url: URL, services: ProxyServices, signal: AbortSignal): Promise<Socket> {
  const { hosts } = services.policy();
  const time = services.limits.dialTime;
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const isSecure = url.protocol === "https:";
  const found = await lookup((Object.hasOwn(hosts, host) && hosts[host]) || host, { all: true });
  const addresses = alternateFamilies(found.map(({ address }) => address));
  const roots = isSecure ? await services.roots() : undefined;
  const socket = await dial(addresses, portOfUrl(url), time, signal);
  if (!roots) return socket;
  return (await import("./server-tls.ts")).connectTls(socket, { host, roots, protocols: ["http/1.1"], time, signal });
}

async function askForTunnel(socket: Socket, url: URL, { host, port }: Destination): Promise<number> {
  const headers: Header[] = [["Host", `${host}:${port}`]];
  if (url.username || url.password) {
    const credential = Buffer.from(`${percentDecode(url.username)}:${percentDecode(url.password)}`);
    headers.push(["Proxy-Authorization", `Basic ${credential.toString("base64")}`]);
  }
  socket.write(formatFields(`CONNECT ${host}:${port} HTTP/1.1`, headers));
  const source = new ByteSource(socket);
  const status = /^HTTP\/1\.[01] (\d{3})/.exec(await readHead(source))?.[1];
  if (status === undefined) throw new Error("an answer that is not HTTP");
  source.release();
  return Number(status);
}
