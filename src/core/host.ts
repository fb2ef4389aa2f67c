import { isIPv4 } from "node:net";
import { domainToASCII } from "node:url";
import type { HostRule } from "./policy.ts";

const LABEL = /^[a-z0-9_-]{1,63}$/;
const NUMERIC_LABEL = /^(\d+|0x[0-9a-f]*)$/;
const MAX_NAME_LENGTH = 253;

/**
 * The one spelling of a host that policies and the gateway compare: a lower-case ASCII name without a
 * trailing dot, or a dotted IPv4 address. Undefined for anything else, such as `0x7f.1` or `010.0.0.1`,
 * which resolvers read in different ways.
 */
export function canonicalHost(text: string): string | undefined {
  if (text.length > 4 * MAX_NAME_LENGTH || /[^\w.\-\u00a1-\u{10ffff}]/u.test(text)) return undefined;
  const ascii = /^[\w.-]*$/.test(text) ? text.toLowerCase() : domainToASCII(text);
  const host = ascii.endsWith(".") ? ascii.slice(0, -1) : ascii;
  if (isIPv4(host)) return host;
  const labels = host.split(".");
  if (host.length > MAX_NAME_LENGTH || !labels.every((label) => LABEL.test(label))) return undefined;
  return NUMERIC_LABEL.test(labels.at(-1) ?? "") ? undefined : host;
}

/** Whether a canonical host falls under a rule's host. `*.example.com` does not cover `example.com`. */
export function hostMatches(pattern: string, host: string): boolean {
  return pattern.startsWith("*.") ? host.endsWith(pattern.slice(1)) : pattern === host;
}

export function coversDestination(rule: HostRule, host: string, port: number): boolean {
  return hostMatches(rule.host, host) && (rule.ports === "any" || rule.ports.includes(port));
}

/** Inside a sandbox, 127.0.0.1 is its own, and the host's loopback goes by `localhost`. */
export function insideName(host: string): string {
  return host === "127.0.0.1" ? "localhost" : host;
}

/** The port that a client uses for an http or https URL. */
export function portOfUrl(url: URL): number {
  return Number(url.port || (url.protocol === "https:" ? 443 : 80));
}
