import { isIPv4 } from "node:net";
import type { Decision } from "../core/decision.ts";
import { canonicalHost, hostMatches } from "../core/host.ts";
import type { HostRule, NetworkPolicy } from "../core/policy.ts";
import { type AddressClass, asIPv4, classifyAddress } from "./addresses.ts";

export const LOCALHOST = "localhost";
export const LOOPBACK = "127.0.0.1";

export interface Destination {
  /** Canonical. */
  host: string;
  port: number;
}

const DESCRIPTIONS: Record<Exclude<AddressClass, "public">, string> = {
  loopback: "a loopback address",
  private: "a private address",
  own: "an address of the host itself",
  "link-local": "a link-local address",
  metadata: "a cloud metadata address",
  multicast: "a multicast address",
  unspecified: "the unspecified address",
  reserved: "a reserved address",
};

/** What a policy can open. The other classes are never reached. */
const INTERNAL: readonly AddressClass[] = ["loopback", "private", "own"];

export function denial(rule: string, reason: string, remedy?: string): Decision {
  return { effect: "deny", layer: "gateway", rule, reason, ...(remedy === undefined ? {} : { remedy }) };
}

/**
 * All that the policy alone says about a connection. What a name resolves to, and what a TLS client
 * asks for, can still refuse one that is allowed here.
 */
export function decideDestination(policy: NetworkPolicy, hostText: string, port: number): Decision {
  const canonical = canonicalHost(hostText);
  const host = canonical === LOOPBACK ? LOCALHOST : canonical;
  if (host === undefined || !Number.isInteger(port) || port < 1 || port > 65_535) {
    return denial("gateway.destination", "The destination is not a valid host and port.");
  }
  const destination = { host, port };
  const label = `${host}:${port}`;
  const denied = policy.deny.find((rule) => covers(rule, destination));
  if (denied) return deniedBy(denied, label);
  const allowed = allowRule(policy, destination);
  const refusals = (fixedAddresses(policy, host) ?? []).map((address) => refuseAddress(policy, destination, address));
  const refusal = refusals.every(Boolean) ? refusals[0] : undefined;
  // An address that no allow entry would open comes first, so that the remedy is one that works.
  if (refusal) return refusal;
  if (!allowed) return denial("network.unlisted", `${label} is not on the allow list.`, `--allow ${label}`);
  return allowedBy(allowed, label);
}

/** Whether any port of a canonical name could be reached. */
export function decideName(policy: NetworkPolicy, host: string): Decision {
  const denies = policy.deny.filter((rule) => hostMatches(rule.host, host));
  const allows = policy.allow.filter((rule) => hostMatches(rule.host, host));
  const deniedWholly = denies.find((rule) => rule.ports === "any");
  if (deniedWholly) return deniedBy(deniedWholly, host);
  const isOpen = (port: number): boolean => !denies.some((rule) => covers(rule, { host, port }));
  const allowed = allows.find((rule) => rule.ports === "any" || rule.ports.some(isOpen));
  if (allowed) return allowedBy(allowed, host);
  if (allows.length > 0 && denies[0]) return deniedBy(denies[0], host);
  return denial("network.unlisted", `${host} is not on the allow list.`, `--allow ${host}`);
}

/** The addresses of a host that needs no lookup. */
export function fixedAddresses(policy: NetworkPolicy, host: string): string[] | undefined {
  if (isIPv4(host)) return [host];
  const pinned = pinnedAddress(policy, host);
  if (pinned !== undefined) return [pinned];
  return host === LOCALHOST ? [LOOPBACK, "::1"] : undefined;
}

/** Why a destination may not be reached at this address, or undefined if it may. */
export function refuseAddress(
  policy: NetworkPolicy,
  destination: Destination,
  address: string,
  ownAddresses: readonly string[] = [],
): Decision | undefined {
  const { host, port } = destination;
  const ipv4 = asIPv4(address);
  const denied = ipv4 && policy.deny.find((rule) => covers(rule, { host: ipv4, port }));
  if (denied) return deniedBy(denied, `The address of ${host}:${port}`);
  const found = classifyAddress(address, ownAddresses);
  if (found === "public") return undefined;
  // The workload reads the reason, so it leaves out what the host's resolver answered.
  const reason = `${host} ${isIPv4(host) ? "is" : "leads to"} ${DESCRIPTIONS[found]}`;
  if (!INTERNAL.includes(found)) return denial("gateway.address", `${reason}, which no policy can allow.`);
  const isPinned = pinnedAddress(policy, host) !== undefined;
  if (isPinned || host === LOCALHOST || allowRule(policy, destination)?.mayBePrivate) return undefined;
  const remedy = isIPv4(host)
    ? `Give ${host} a name under network.hosts in the policy, allow NAME:${port}, and connect to that name.`
    : `Set the address of ${host} under network.hosts in the policy.`;
  return denial("gateway.address", `${reason}.`, remedy);
}

function pinnedAddress(policy: NetworkPolicy, host: string): string | undefined {
  return !isIPv4(host) && Object.hasOwn(policy.hosts, host) ? policy.hosts[host] : undefined;
}

/** Of several entries that match, the one that opens most, so that their order does not matter. */
function allowRule(policy: NetworkPolicy, destination: Destination): HostRule | undefined {
  const matching = policy.allow.filter((rule) => covers(rule, destination));
  return matching.find((rule) => rule.mayBePrivate) ?? matching[0];
}

function covers(rule: HostRule, { host, port }: Destination): boolean {
  return hostMatches(rule.host, host) && (rule.ports === "any" || rule.ports.includes(port));
}

function allowedBy(rule: HostRule, subject: string): Decision {
  return { effect: "allow", layer: "gateway", rule: rule.rule, reason: `${subject} is on the allow list.` };
}

function deniedBy(rule: HostRule, subject: string): Decision {
  return denial(rule.rule, `${subject} is on the deny list.`, `Remove ${rule.rule} from the policy.`);
}
