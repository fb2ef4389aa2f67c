import { isIPv4, isIPv6 } from "node:net";
import { CordonError } from "./errors.ts";

export interface Address {
  /** An IPv6 address has no brackets. */
  host: string;
  /** 0 for any free one. */
  port: number;
}

/** Reads `HOST:PORT`, `[IPv6]:PORT`, or `PORT` for the loopback. */
export function parseAddress(text: string): Address {
  const [, bracketed, plain, port] = /^(?:(?:\[([^\]]+)\]|([a-z\d.-]+)):)?(\d{1,5})$/i.exec(text.trim()) ?? [];
  if (port === undefined || Number(port) > 65_535 || (bracketed !== undefined && !isIPv6(bracketed))) {
    throw new CordonError(`"${text}" is not an address to listen on.`, {
      remedy: "Write HOST:PORT, such as 127.0.0.1:7410 or [::1]:7410.",
    });
  }
  const host = (bracketed ?? plain ?? "localhost").toLowerCase();
  // A resolver could lead that name anywhere.
  return { host: host === "localhost" ? "127.0.0.1" : host, port: Number(port) };
}

export function isLoopback(host: string): boolean {
  return (isIPv4(host) && host.startsWith("127.")) || (isIPv6(host) && hostInUrl(host) === "[::1]");
}

export function hostInUrl(host: string): string {
  return isIPv6(host) ? new URL(`http://[${host.replace(/%.*/, "")}]`).hostname : host;
}

/** Whether what comes from this URL is safe from the network. */
export function isProtectedUrl(text: string): boolean {
  if (!URL.canParse(text)) return false;
  const { protocol, hostname } = new URL(text);
  const isLocal = hostname === "localhost" || isLoopback(hostname.replace(/^\[|\]$/g, ""));
  return protocol === "https:" || (protocol === "http:" && isLocal);
}
