import { isIPv4 } from "node:net";
import type { CordonError } from "../core/errors.ts";
import { canonicalHost } from "../core/host.ts";
import type { PublishedPort } from "../core/policy.ts";
import { refusal } from "./problems.ts";

/** An entry of an allow or deny list, as it was typed. */
export type DestinationEntry = string | { host: string; port?: number; methods?: string[]; paths?: string[] };

export interface Destination {
  /** Canonical, and perhaps after `*.`. 127.0.0.1 is spelled `localhost`. */
  host: string;
  port?: number;
}

export function entryText(entry: DestinationEntry): string {
  if (typeof entry === "string") return entry;
  return entry.port === undefined ? entry.host : `${entry.host}:${entry.port}`;
}

export function parseDestination(entry: DestinationEntry): Destination {
  const text = entryText(entry).trim();
  if (/[/@]/.test(text)) throw notJustHost(text);
  // Node's isIPv6 takes several milliseconds to compile its pattern, which every start would pay.
  if (/^(\[|[\da-f]*:[\da-f]*:)/i.test(text)) {
    throw refusal(
      `"${text}" can never match: a sandbox has no IPv6 route.`,
      "Use the server's name, or localhost:PORT.",
    );
  }
  const colon = text.indexOf(":");
  if (colon < 0) return { host: parseHostPattern(text) };
  return { host: parseHostPattern(text.slice(0, colon)), port: parsePort(text.slice(colon + 1)) };
}

export function parsePublished(entry: string | number): PublishedPort {
  const [first = "", second = first, ...rest] = String(entry).trim().split(":");
  if (rest.length === 0) return { hostPort: parsePort(first), port: parsePort(second) };
  throw refusal(`"${entry}" is not PORT or HOSTPORT:PORT.`, "Leave out the address: it is always the host's loopback.");
}

function parsePort(text: string): number {
  if (/^[1-9]\d{0,4}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw refusal(`"${text}" is not a port.`, "Write one number from 1 to 65535, and one entry for each port.");
}

export function parseHostPattern(text: string): string {
  if (/^\*+\.?$/.test(text)) {
    throw refusal(`"${text}" cannot stand for every host.`, 'Name each host, or a domain as "*.example.com".');
  }
  const wildcard = text.startsWith("*.") ? "*." : "";
  const host = canonicalHost(text.slice(wildcard.length));
  if (host === undefined || (wildcard && isIPv4(host))) {
    const remedy = /^\.|\*/.test(text)
      ? 'A wildcard stands only at the start, as in "*.example.com".'
      : "Write one host in each entry, such as example.com or example.com:8443.";
    throw refusal(`"${text}" is not a host name or an IPv4 address.`, remedy);
  }
  return host === "127.0.0.1" ? "localhost" : wildcard + host;
}

/** The text is not repeated, because a pasted URL can hold a password. */
function notJustHost(text: string): CordonError {
  if (/^[\d.]+\/\d+$/.test(text)) return refusal("Address ranges are not supported.", "Name each host.");
  const spelled = text.includes("://") ? text : `https://${text}`;
  const url = URL.canParse(spelled) ? new URL(spelled) : undefined;
  const meant = url?.hostname ? `${url.hostname}${url.port && `:${url.port}`}` : "example.com";
  return refusal(
    "This is a URL, but an entry covers a whole host.",
    `Write only the host, as in "${meant}". In a policy file, an entry can also have paths.`,
  );
}
