import { wildcardMatches } from "./glob.ts";
import type { HostRule } from "./policy.ts";

/** Between a server's name and its tool's or prompt's, as the agent and the rules see them: `files__read_file`. */
export const MCP_SEPARATOR = "__";

/** What a policy lets an agent have of one MCP server. */
export interface McpGrant {
  /** Holds no `MCP_SEPARATOR`. */
  name: string;
  /** Where it came from, as decisions name it: `mcp.files`. */
  rule: string;
  /** By the server's own names, in which `*` stands for any text. */
  tools: string[];
  resources: boolean;
  prompts: boolean;
  /** Whether it may ask the agent's model for a completion. */
  sampling: boolean;
  /** Milliseconds that a call may go without an answer or progress. */
  timeout: number;
}

/** A program that speaks on its standard streams, in a container of its own. */
export interface StdioServer extends McpGrant {
  command: string[];
  env: Record<string, string>;
  passEnv: string[];
  /** `original`: it sees the project as the host has it, read-only, and so nothing that the agent has written. */
  project: "staged" | "original";
  /** All that it can reach. The run's own list does not apply to it. */
  allow: HostRule[];
  /** The names of the capabilities that it holds. */
  capabilities: string[];
}

/** A Streamable HTTP server. */
export interface RemoteServer extends McpGrant {
  url: string;
  /** The capability that brings its credential, which only the MCP gateway holds. */
  capability?: string;
}

export type McpServer = StdioServer | RemoteServer;

export function isStdio(server: McpServer): server is StdioServer {
  return "command" in server;
}

/** The name of the capability that brings a remote server's credential. No name in a policy has a dot. */
export function remoteCapability(server: string): string {
  return `mcp.${server}`;
}

export function listsTool({ tools }: McpGrant, name: string): boolean {
  return tools.some((pattern) => wildcardMatches(pattern, name));
}
