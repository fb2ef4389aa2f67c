import { MCP_SEPARATOR } from "../core/mcp.ts";
import { sha256 } from "../core/sha256.ts";

/** Model vendors take 64 characters, and an agent puts as much as `mcp__cordon__` before a name. */
export const LONGEST_NAME = 50;
const LONGEST_SERVER = 24;
const HASH_LENGTH = 10;
const HASHED = new RegExp(`_[0-9a-f]{${HASH_LENGTH}}$`);

/** What the names of a server's tools and prompts start with. It holds no separator, and does not end in half of one. */
export function prefixOf(server: string): string {
  const isPlain = /^[A-Za-z][\w-]*$/.test(server) && !/__|_$/.test(server) && server.length <= LONGEST_SERVER;
  if (isPlain && !HASHED.test(server)) return server;
  const start = `${/^[A-Za-z]/.test(server) ? "" : "s"}${server.replace(/[^A-Za-z0-9]/g, "-")}`;
  return hashed(start, server, LONGEST_SERVER);
}

/** The name that an agent sees. One that a vendor would refuse is made to fit, and a hash keeps it apart from others. */
export function joinedName(prefix: string, own: string): string {
  const name = prefix + MCP_SEPARATOR + own;
  if (/^[\w-]+$/.test(own) && name.length <= LONGEST_NAME && !isHashed(name)) return name;
  return hashed(name.replace(/[^\w-]/g, "_"), own, LONGEST_NAME);
}

export function isHashed(name: string): boolean {
  return HASHED.test(name);
}

export function splitName(name: string): { prefix: string; rest: string } | undefined {
  const at = name.indexOf(MCP_SEPARATOR);
  return at < 0 ? undefined : { prefix: name.slice(0, at), rest: name.slice(at + MCP_SEPARATOR.length) };
}

function hashed(start: string, original: string, longest: number): string {
  // As JSON, since UTF-8 would make all lone surrogates alike.
  return `${start.slice(0, longest - HASH_LENGTH - 1)}_${sha256(JSON.stringify(original)).slice(0, HASH_LENGTH)}`;
}
