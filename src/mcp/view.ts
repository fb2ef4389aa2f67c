import type { Result } from "@modelcontextprotocol/sdk/types.js";
import { isObject } from "../core/json.ts";
import { joinedName, splitName } from "./names.ts";
import type { Server } from "./server.ts";

const WRAPPED_URI = /^mcp:\/\/([\w-]+)\/(.*)$/s;

/** The servers that a client sees, and what their things are called there. */
export class View {
  readonly servers: readonly Server[];
  /** Otherwise it is one server, under its own names. */
  readonly isJoint: boolean;
  private readonly withResources: Server[];

  constructor(servers: readonly Server[], isJoint: boolean) {
    this.servers = servers;
    this.isJoint = isJoint;
    this.withResources = servers.filter(({ grant }) => grant.resources);
  }

  /** Of a tool or a prompt. */
  shownName(server: Server, own: string): string {
    return this.isJoint ? joinedName(server.prefix, own) : own;
  }

  ownName(server: Server, shown: string, candidates: Iterable<string>): string | undefined {
    return [...candidates].find((own) => this.shownName(server, own) === shown);
  }

  /** The server that a name leads to, and the rest of the name. With only one server, a bare name is not in doubt. */
  locate(name: string): { server: Server; rest: string } | undefined {
    const parts = this.isJoint ? splitName(name) : undefined;
    const server = parts && this.servers.find(({ prefix }) => prefix === parts.prefix);
    if (server) return { server, rest: parts.rest };
    const [only, other] = this.servers;
    return only && !other ? { server: only, rest: name } : undefined;
  }

  /** Where two servers could claim one URI, each URI names its server. The policy alone decides that, so it is stable. */
  shownUri(server: Server, own: string): string {
    return this.withResources.length > 1 ? `mcp://${server.prefix}/${own}` : own;
  }

  locateUri(uri: string): { server: Server; rest: string } | undefined {
    const [, prefix, rest = ""] = (this.withResources.length > 1 && WRAPPED_URI.exec(uri)) || [];
    const server = this.withResources.find((one) => one.prefix === prefix);
    if (server) return { server, rest };
    const [only, other] = this.withResources.filter((one) => one.mayHave("resources"));
    return only && !other ? { server: only, rest: uri } : undefined;
  }

  /** A tool's or a prompt's result, with the URIs of its server's resources as this client has to ask for them. */
  withShownUris(server: Server, result: Result): Result {
    if (this.withResources.length < 2 || !server.mayHave("resources")) return result;
    const moved = (part: unknown): unknown =>
      isObject(part) && typeof part.uri === "string" ? { ...part, uri: this.shownUri(server, part.uri) } : part;
    const block = (part: unknown): unknown => {
      if (!isObject(part)) return part;
      if (part.type === "resource") return { ...part, resource: moved(part.resource) };
      return part.type === "resource_link" ? moved(part) : part;
    };
    const message = (part: unknown): unknown => (isObject(part) ? { ...part, content: block(part.content) } : part);
    const { content, contents, messages } = result;
    return {
      ...result,
      ...(Array.isArray(content) && { content: content.map(block) }),
      ...(Array.isArray(contents) && { contents: contents.map(moved) }),
      ...(Array.isArray(messages) && { messages: messages.map(message) }),
    };
  }
}
