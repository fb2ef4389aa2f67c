import { isIPv4 } from "node:net";
import { BROKER_HOST, type BrokeredDestination } from "../core/capability.ts";
import type { Decision, HttpAction } from "../core/decision.ts";
import { canonicalHost, coversDestination, hostMatches } from "../core/host.ts";
import { pathMatches, pathPatternProblem, pathReadings } from "../core/http-path.ts";
import type { HostRule, NetworkPolicy, UpstreamProxy } from "../core/policy.ts";
import { type AddressClass, asIPv4, classifyAddress } from "./addresses.ts";
import { isRestricted } from "./opens-tls.ts";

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

const LONGEST_QUOTED_PATH = 200;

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
  const host = destinationHost(hostText);
  if (host === undefined || !Number.isInteger(port) || port < 1 || port > 65_535) {
    return denial("gateway.destination", "The destination is not a valid host and port.");
  }
  const destination = { host, port };
  const label = `${host}:${port}`;
  const denied = policy.deny.find((rule) => covers(rule, destination));
  if (denied) return deniedBy(denied, label);
  // The broker dials, and checks the address and the ceiling for the server that it really goes to.
  const brokered = brokeredAt(policy, destination);
  if (brokered) return leftToBroker(brokered, label);
  const allowed = allowRule(policy, destination);
  const refusals = (fixedAddresses(policy, host) ?? []).map((address) => refuseAddress(policy, destination, address));
  const refusal = refusals.every(Boolean) ? refusals[0] : undefined;
  // An address that no allow entry would open comes first, so that the remedy is one that works.
  if (refusal) return refusal;
  if (policy.ceiling && !policy.ceiling.some((rule) => covers(rule, destination))) return aboveCeiling(policy, label);
  if (!allowed && policy.isRemote && host === LOCALHOST)
    return denial("gateway.address", `${label} is the server's own.`);
  return allowed ? allowedBy(allowed, label) : unlisted(policy, label, `--allow ${label}`);
}

/** What a request does beyond what its method says. */
export interface RequestTraits {
  /** It opens a WebSocket, or has a body under a method that only reads. */
  sendsData?: boolean;
  /** It tells the server to act as for another method. */
  overridesMethod?: boolean;
}

/**
 * All that the policy alone says about a request, its destination included. A caller that already has what
 * `decideDestination` says under this policy can pass it as `decision`.
 */
export function decideRequest(
  policy: NetworkPolicy,
  action: HttpAction,
  traits: RequestTraits = {},
  decision: Decision = decideDestination(policy, action.host, action.port),
): Decision {
  const destination = { host: destinationHost(action.host) ?? "", port: action.port };
  const brokered = brokeredAt(policy, destination);
  const isBounded = brokered
    ? policy.ceiling && !isBrokersOwn(destination.host)
    : restrictsRequests(policy, destination);
  if (decision.effect === "deny" || !isBounded) return decision;
  const readings = pathReadings(action.path);
  if (!readings) return ambiguousPath();

  const methods = traits.sendsData ? [action.method, "POST"] : [action.method];
  const entryFor = (list: HostRule[]): HostRule | undefined => {
    const fitting = list.filter(
      (rule) =>
        covers(rule, destination) &&
        (!rule.methods || (!traits.overridesMethod && methods.every((method) => rule.methods?.includes(method)))),
    );
    const found = readings.map((path) =>
      fitting.find((rule) => rule.paths?.some((one) => pathMatches(one, path)) ?? true),
    );
    return found.every(Boolean) ? found[0] : undefined;
  };
  const { host, port } = destination;
  const subject = describeRequest(action, destination, traits);
  if (policy.ceiling && !entryFor(policy.ceiling)) return aboveCeiling(policy, subject);
  if (brokered) return decision;
  const allowed = entryFor(policy.allow);
  if (allowed) return allowedBy(allowed, subject);

  const fields = [`host: ${host}`, `port: ${port}`];
  if (!traits.overridesMethod) fields.push(`methods: [${methods.join(", ")}]`);
  if (readings.length === 1 && action.path.length <= LONGEST_QUOTED_PATH && !pathPatternProblem(action.path)) {
    fields.push(`paths: [${JSON.stringify(action.path)}]`);
  }
  const remedy = `Add to ${policy.allowKey ?? "network.allow"}: { ${fields.join(", ")} }`;
  const nearest = policy.allow.find((rule) => covers(rule, destination));
  if (!nearest || policy.unlisted === "ask") return unlisted(policy, subject, remedy);
  return denial(nearest.rule, `${subject} is outside the methods and paths that are allowed there.`, remedy);
}

/** Whether the allow list or the ceiling opens a destination to some requests only. */
export function restrictsRequests(policy: NetworkPolicy, destination: Destination): boolean {
  return [policy.allow, policy.ceiling ?? []].some((list) => {
    const matching = list.filter((rule) => covers(rule, destination));
    return matching.length > 0 && matching.every(isRestricted);
  });
}

export function brokeredAt(policy: NetworkPolicy, { host, port }: Destination): BrokeredDestination | undefined {
  return policy.brokered?.find((one) => one.host === host && one.port === port);
}

export function ambiguousPath(): Decision {
  const remedy = "Have the client send the path without dot segments, control characters or invalid escapes.";
  return denial("gateway.path", "Servers could read this path in different ways.", remedy);
}

/** Canonical, with the loopback address under its name. */
export function destinationHost(text: string): string | undefined {
  const canonical = canonicalHost(text);
  return canonical === LOOPBACK ? LOCALHOST : canonical;
}

/** Whether any port of a canonical name could be reached. */
export function decideName(policy: NetworkPolicy, host: string): Decision {
  const denies = policy.deny.filter((rule) => hostMatches(rule.host, host));
  const allows = policy.allow.filter((rule) => hostMatches(rule.host, host));
  const deniedWholly = denies.find((rule) => rule.ports === "any");
  if (deniedWholly) return deniedBy(deniedWholly, host);
  const brokered = policy.brokered?.find((one) => one.host === host);
  if (brokered) return leftToBroker(brokered, host);
  if (policy.ceiling && !policy.ceiling.some((rule) => hostMatches(rule.host, host))) return aboveCeiling(policy, host);
  const isOpen = (port: number): boolean => !denies.some((rule) => covers(rule, { host, port }));
  const allowed = allows.find((rule) => rule.ports === "any" || rule.ports.some(isOpen));
  if (allowed) return allowedBy(allowed, host);
  if (allows.length > 0 && denies[0]) return deniedBy(denies[0], host);
  return unlisted(policy, host, `--allow ${host}`);
}

/** The addresses of a host that needs no lookup. */
export function fixedAddresses(policy: NetworkPolicy, host: string): string[] | undefined {
  if (isIPv4(host)) return [host];
  const pinned = pinnedAddress(policy, host);
  if (pinned !== undefined) return [pinned];
  return host === LOCALHOST ? [LOOPBACK, "::1"] : undefined;
}

/** The company proxy, if it is the way to this host. It could not know the host's own names. */
export function proxyFor(policy: NetworkPolicy, host: string): UpstreamProxy | undefined {
  if (host === LOCALHOST || pinnedAddress(policy, host) !== undefined) return undefined;
  return policy.proxy?.except.some((pattern) => hostMatches(pattern, host)) ? undefined : policy.proxy;
}

/** Why a destination may not be reached at this address, or undefined if it may. */
export function refuseAddress(
  policy: NetworkPolicy,
  destination: Destination,
  address: string,
  ownAddresses: readonly string[] = [],
): Decision | undefined {
  const { host, port } = destination;
  const ipv4 = policy.deny.length > 0 && asIPv4(address);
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
  return coversDestination(rule, host, port);
}

function allowedBy(rule: HostRule, subject: string): Decision {
  return { effect: "allow", layer: "gateway", rule: rule.rule, reason: `${subject} is on the allow list.` };
}

function leftToBroker({ rule }: BrokeredDestination, subject: string): Decision {
  return { effect: "allow", layer: "gateway", rule, reason: `${subject} is a capability's, so the broker decides.` };
}

function isBrokersOwn(host: string): boolean {
  return host === BROKER_HOST || host.endsWith(`.${BROKER_HOST}`);
}

function deniedBy(rule: HostRule, subject: string): Decision {
  if (rule.rule.startsWith("mcp.")) {
    return denial(rule.rule, `${subject} is an MCP server's.`, "Call its tools through $CORDON_MCP_URL.");
  }
  return denial(rule.rule, `${subject} is on the deny list.`, `Remove ${rule.rule} from the policy.`);
}

function unlisted(policy: NetworkPolicy, subject: string, remedy: string): Decision {
  if (policy.allowKey) {
    return denial(
      "network.unlisted",
      `${subject} is not on this MCP server's allow list.`,
      `Add it to ${policy.allowKey}.`,
    );
  }
  const decision = denial("network.unlisted", `${subject} is not on the allow list.`, remedy);
  return policy.unlisted === "ask" ? { ...decision, effect: "ask" } : decision;
}

function aboveCeiling({ isRemote }: NetworkPolicy, subject: string): Decision {
  const remedy = isRemote
    ? "Ask the operator to add it to network.allow in the tenant's ceiling."
    : "Ask the administrator to add it to network.allow in /etc/cordon/policy.yaml.";
  return denial("network.ceiling", `${subject} is not on the administrator's allow list.`, remedy);
}

function describeRequest({ method, path }: HttpAction, { host, port }: Destination, traits: RequestTraits): string {
  const shown = path.length > LONGEST_QUOTED_PATH ? `${path.slice(0, LONGEST_QUOTED_PATH)}…` : path;
  const request = `${method} ${shown} on ${host}:${port}`;
  if (traits.overridesMethod) return `${request}, with a method override,`;
  return traits.sendsData ? `${request}, with a body or a WebSocket,` : request;
}
