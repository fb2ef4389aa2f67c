import { CordonError } from "../core/errors.ts";
import { canonicalHost, portOfUrl } from "../core/host.ts";
import type { UpstreamOptions } from "./provider.ts";

/** The server that an http or https URL names. */
export function endpointOf(url: string | URL): UpstreamOptions {
  const parsed = new URL(url);
  const { hostname, protocol } = parsed;
  const host = canonicalHost(hostname);
  if (host === undefined) throw new CordonError(`${hostname} is not a host name or an IPv4 address.`);
  return { host, port: portOfUrl(parsed), isSecure: protocol === "https:" };
}
