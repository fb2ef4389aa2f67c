import { BlockList, isIPv4 } from "node:net";

// The gateway decides what is dialled. These lists only let a policy be refused early when an entry
// could never work, and a test keeps them in step with the gateway's.

/** Unspecified, link-local, cloud metadata, multicast and reserved. */
const NEVER_REACHED = [
  "0.0.0.0/8",
  "100.100.100.200/32",
  "168.63.129.16/32",
  "169.254.0.0/16",
  "192.0.0.0/24",
  "192.88.99.0/24",
  "224.0.0.0/3",
  "::/128",
  "fd00:ec2::/32",
  "fe80::/10",
  "ff00::/8",
];
const PRIVATE_IPV4 = ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16"];

export function isNeverReached(address: string): boolean {
  return isInRanges(address, NEVER_REACHED);
}

export function isPrivateIPv4(address: string): boolean {
  return isInRanges(address, PRIVATE_IPV4);
}

function isInRanges(address: string, ranges: string[]): boolean {
  const family = (text: string): "ipv4" | "ipv6" => (isIPv4(text) ? "ipv4" : "ipv6");
  const list = new BlockList();
  for (const [network = "", prefix] of ranges.map((range) => range.split("/"))) {
    list.addSubnet(network, Number(prefix), family(network));
  }
  return list.check(address, family(address));
}
