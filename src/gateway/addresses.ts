import { isIP } from "node:net";
import { networkInterfaces } from "node:os";
import ipaddr from "ipaddr.js";

export type AddressClass =
  "public" | "loopback" | "private" | "own" | "link-local" | "metadata" | "multicast" | "unspecified" | "reserved";

type Address = ipaddr.IPv4 | ipaddr.IPv6;
type Range = [Address, number];

/** The first match counts. Documentation ranges are left out on purpose: nothing private lives there. */
const CLASSES: [AddressClass, Range[]][] = [
  // Cloud metadata and host agents outside the link-local range: Alibaba, Azure, Oracle, AWS and Google.
  ["metadata", ranges("100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32", "fd00:ec2::/32", "fd20:ce::254/128")],
  ["unspecified", ranges("0.0.0.0/8", "::/128")],
  ["loopback", ranges("127.0.0.0/8", "::1/128")],
  ["link-local", ranges("169.254.0.0/16", "fe80::/10")],
  ["multicast", ranges("224.0.0.0/4", "ff00::/8")],
  [
    "private",
    ranges("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15", "fc00::/7", "fec0::/10"),
  ],
  ["reserved", ranges("192.0.0.0/24", "192.88.99.0/24", "240.0.0.0/4", "2001::/23")],
  ["public", ranges("0.0.0.0/0", "2000::/3")],
];

/** IPv6 ranges that carry an IPv4 address, and the byte at which it starts: mapped, NAT64 and 6to4. */
const CARRIERS: [Range, number][] = [
  [ipaddr.parseCIDR("::ffff:0:0/96"), 12],
  [ipaddr.parseCIDR("64:ff9b::/96"), 12],
  [ipaddr.parseCIDR("2002::/16"), 2],
];

/** Where an address leads. `own` holds this machine's addresses, each bare or with a prefix length. */
export function classifyAddress(text: string, own: readonly string[] = []): AddressClass {
  const written = parse(text);
  if (!written) return "reserved";
  const address = carriedBy(written) ?? written;
  const found = CLASSES.find(([, list]) => list.some((range) => isIn(address, range)))?.[0] ?? "reserved";
  if (found !== "public") return found;
  return own.map(ownRange).some((range) => isIn(address, range) || isIn(written, range)) ? "own" : "public";
}

/** The IPv4 address that this one is, or stands for. */
export function asIPv4(text: string): string | undefined {
  const written = parse(text);
  const address = written && (carriedBy(written) ?? written);
  return address?.kind() === "ipv4" ? address.toString() : undefined;
}

/** On the loopback device the kernel answers for an address's whole prefix. */
export function interfaceAddresses(): string[] {
  return Object.values(networkInterfaces())
    .flatMap((entries) => entries ?? [])
    .map((entry) => (entry.internal && entry.cidr) || entry.address);
}

function parse(text: string): Address | undefined {
  if (!isIP(text) || text.includes("%")) return undefined;
  // ipaddr.js reads `::1.2.3.4` as a mapped address, and the kernel does not.
  if (/^::\d+\./.test(text)) return undefined;
  return ipaddr.isValid(text) ? ipaddr.parse(text) : undefined;
}

function carriedBy(address: Address): Address | undefined {
  const start = CARRIERS.find(([range]) => isIn(address, range))?.[1];
  return start === undefined ? undefined : ipaddr.fromByteArray(address.toByteArray().slice(start, start + 4));
}

function ownRange(text: string): Range {
  return ipaddr.parseCIDR(text.includes("/") ? text : `${text}/${text.includes(":") ? 128 : 32}`);
}

function isIn(address: Address, range: Range): boolean {
  return address.kind() === range[0].kind() && address.match(range);
}

function ranges(...texts: string[]): Range[] {
  return texts.map((text) => ipaddr.parseCIDR(text));
}
