import { isIPv4 } from "node:net";
import ipaddr from "ipaddr.js";
import type { HostContext } from "../core/host-context.ts";
import type { HostRule, ToolSettings } from "../core/policy.ts";
import { type DestinationEntry, parseDestination } from "./destination.ts";
import { npmPreset } from "./npm/preset.ts";
import { closest, refusal } from "./problems.ts";
import { noTools } from "./tools.ts";

export interface AllowedEntry {
  rules: HostRule[];
  preset?: string;
  tools: ToolSettings;
  /** What the person should know about a preset, such as a proxy that is not used. */
  notes?: string[];
}

const WEB_PORTS = [80, 443];
const PRESETS = new Map([["npm", npmPreset]]);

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
    return { ...preset(rule, projectRoot, host), preset: name };
  }
  if (isBareWord(entry, name, port)) {
    const meant = closest(name, [...PRESETS.keys()]);
    throw refusal(
      `This version of Cordon does not enforce a preset "${name}". Its only preset is npm.`,
      meant ? `Did you mean "${meant}"?` : `List the hosts by name. For a host called ${name}, write ${name}:443.`,
    );
  }
  if (name === "localhost" && port === undefined) {
    throw refusal("The host's loopback is opened one port at a time.", "Add the port, as in localhost:5432.");
  }
  refuseUnreachable(name);
  if (isIPv4(name) && ipaddr.parse(name).range() !== "unicast") {
    throw refusal(
      `"${name}" can never match: a private or reserved address is reached only through a name.`,
      `Give it one under network.hosts, as in "server.test: ${name}", and allow that name.`,
    );
  }
  return { rules: [{ host: name, ports: port === undefined ? [...WEB_PORTS] : [port], rule }], tools: noTools() };
}

export function resolveDenyEntry(entry: DestinationEntry, rule: string): HostRule {
  const { host, port } = parseDestination(entry);
  if (isBareWord(entry, host, port)) {
    throw refusal(
      `"${host}" is not a full host name, and deny takes no preset.`,
      `For a host, write { host: ${host} }.`,
    );
  }
  refuseUnreachable(host);
  return { host, ports: port === undefined ? "any" : [port], rule };
}

/** A word alone is far more often a mistyped preset than a host. */
function isBareWord(entry: DestinationEntry, host: string, port: number | undefined): boolean {
  return typeof entry === "string" && port === undefined && !host.includes(".") && host !== "localhost";
}

function refuseUnreachable(host: string): void {
  if (host.endsWith(".localhost") || (isIPv4(host) && /^(127|0)\./.test(host))) {
    throw refusal(`"${host}" can never match: inside, it is the sandbox's own loopback.`, "Write localhost:PORT.");
  }
  if (isIPv4(host) && /^198\.1[89]\./.test(host)) {
    throw refusal(`"${host}" can never match: inside, 198.18.0.0/15 stands for names.`, "Use the server's name.");
  }
}
