import { BROKER_HOST, type BrokeredDestination, type Capability } from "../../core/capability.ts";
import { repositoryUrl } from "../../core/git-url.ts";
import { canonicalHost, insideName, portOfUrl } from "../../core/host.ts";

const POSTGRES_PORT = 5432;

/** The destinations that are known without a broker: its own, and those that capabilities spell out. */
export function namedDestinations(capabilities: Capability[]): BrokeredDestination[] {
  if (capabilities.length === 0) return [];
  const own: BrokeredDestination = { host: BROKER_HOST, port: 80, protocol: "http", rule: "capabilities" };
  return [own, ...capabilities.flatMap((capability) => namedDestination(capability) ?? [])];
}

/** Undefined where a provider's default or the credential says where it is. */
export function namedDestination({ spec, rule }: Capability): BrokeredDestination | undefined {
  const { url, host, port = POSTGRES_PORT }: Record<string, unknown> = spec;
  const address = typeof url === "string" ? (repositoryUrl(url) ?? new URL(url)) : undefined;
  const name = address?.hostname ?? host;
  const canonical = typeof name === "string" ? canonicalHost(name) : undefined;
  if (canonical === undefined) return undefined;
  return {
    host: insideName(canonical),
    port: address ? portOfUrl(address) : Number(port),
    protocol: address ? "http" : "stream",
    rule,
  };
}
