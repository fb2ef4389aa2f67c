import { isIPv4 } from "node:net";
import type { Capability } from "../core/capability.ts";
import type { CordonError } from "../core/errors.ts";
import type { HostContext } from "../core/host-context.ts";
import type { HostRule, Policy } from "../core/policy.ts";
import { isNeverReached, isPrivateIPv4 } from "./addresses.ts";
import { refuseIfDenied, refuseIfOutside } from "./coverage.ts";
import { type DestinationEntry, parseDestination } from "./destination.ts";
import { PRESETS } from "./presets/index.ts";
import type { Opened } from "./presets/preset.ts";
import { didYouMean, refusal } from "./problems.ts";
import { requestLimits } from "./requests.ts";
import { noTools } from "./tools.ts";

export interface AllowedEntry extends Omit<Opened, "logins"> {
  preset?: string;
  /** One for each registry of a preset that the person is logged in to. */
  capabilities: Capability[];
}

const WEB_PORTS = [80, 443];

/** What one entry of `network.allow`, `--allow` or `cordon allow` opens. `rule` names it in decisions. */
export function resolveAllowEntry(
  entry: DestinationEntry,
  rule: string,
  projectRoot: string,
  host: HostContext,
): AllowedEntry {
  const { host: name, port } = parseDestination(entry);
  const preset = PRESETS.get(name);
  if (preset && typeof entry === "string") {
    if (port !== undefined) throw refusal(`The preset ${name} takes no port.`, `Write just "${name}".`);
    const { logins, ...opened } = preset(rule, projectRoot, host);
    return { ...opened, preset: name, capabilities: logins?.capabilities ?? [] };
  }
  if (isBareWord(entry, name, port)) {
    throw refusal(
      `There is no preset "${name}". The presets are ${[...PRESETS.keys()].join(", ")}.`,
      didYouMean(name, [...PRESETS.keys()]) ?? `List the hosts by name. For a host called ${name}, write ${name}:443.`,
    );
  }
  if (name === "localhost" && port === undefined) {
    throw refusal("The host's loopback is opened one port at a time.", "Add the port, as in localhost:5432.");
  }
  refuseLoopbackName(name);
  if (isIPv4(name)) refuseUnreachableAddress(name);
  const requests = typeof entry === "string" ? {} : requestLimits(entry.methods, entry.paths);
  const ports = port === undefined ? [...WEB_PORTS] : [port];
  return { rules: [{ host: name, ports, rule, ...requests }], tools: noTools(), capabilities: [] };
}

export function resolveDenyEntry(entry: DestinationEntry, rule: string): HostRule[] {
  const { host, port } = parseDestination(entry);
  if (isBareWord(entry, host, port)) {
    throw refusal(
      `"${host}" is not a full host name, and deny takes no preset.`,
      `For a host, write { host: ${host} }.`,
    );
  }
  refuseLoopbackName(host);
  // A denied address also stops the names that lead to it, so the loopback needs both of its spellings.
  const spellings = host === "localhost" ? [host, "127.0.0.1"] : [host];
  return spellings.map((spelling) => ({ host: spelling, ports: port === undefined ? "any" : [port], rule }));
}

/** A word alone is far more often a mistyped preset than a host. */
function isBareWord(entry: DestinationEntry, host: string, port: number | undefined): boolean {
  return typeof entry === "string" && port === undefined && !host.includes(".") && host !== "localhost";
}

function refuseLoopbackName(host: string): void {
  if (host.endsWith(".localhost"))
    throw neverMatches(host, "inside, it is the sandbox itself", "Write localhost:PORT.");
}

function refuseUnreachableAddress(address: string): void {
  if (/^(127|0)\./.test(address))
    throw neverMatches(address, "inside, it is the sandbox itself", "Write localhost:PORT.");
  if (/^198\.1[89]\./.test(address)) {
    throw neverMatches(address, "inside, 198.18.0.0/15 stands for names", "Use the server's name.");
  }
  if (isNeverReached(address)) {
    throw neverMatches(
      address,
      "link-local, metadata, multicast and reserved addresses stay closed",
      "Remove the entry.",
    );
  }
  if (isPrivateIPv4(address)) {
    const remedy = `Give it one under network.hosts, as in "server.test: ${address}", and allow that name.`;
    throw neverMatches(address, "a private address is reached only through a name", remedy);
  }
}

function neverMatches(host: string, cause: string, remedy: string): CordonError {
  return refusal(`"${host}" can never match: ${cause}.`, remedy);
}

/** Throws unless `rules`, as `resolveAllowEntry` gave them, may be added to a live run. */
export function checkAllowedLive(rules: HostRule[], policy: Policy): void {
  if (policy.profile === "text")
    throw refusal("The text profile has no network.", "Start a run with the coding profile.");
  refuseIfDenied(rules, policy.network.deny);
  refuseIfOutside(rules, policy.network.ceiling);
}
