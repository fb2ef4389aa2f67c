import { wildcardMatches } from "../../core/glob.ts";
import { isStdio, type McpServer } from "../../core/mcp.ts";
import type { Policy } from "../../core/policy.ts";
import { refuseIfDenied, refuseIfOutside } from "../coverage.ts";
import { placeOf } from "../document.ts";
import type { WrittenServer } from "../mcp/servers.ts";
import { at } from "../problems.ts";
import type { Bounds } from "./bounds.ts";

/** Where the ceiling lists servers, a run has only those, under the same names and no wider. */
export function boundedServers(bounds: Bounds, { mcp = [], capabilities = [] }: Policy): McpServer[] {
  const { document, policy } = bounds.ceiling;
  for (const { name, rule, isReserved } of capabilities) {
    if (!isReserved && policy.capabilities?.some((most) => most.name === name && most.isReserved)) {
      bounds.refuse(rule, `the agent to hold ${name}, which is for an MCP server`);
    }
  }
  return mcp.map((server) => {
    checkReach(bounds, server);
    if (!document.mcp) return server;
    const { name, rule } = server;
    const most = policy.mcp?.find((one) => one.name === name) ?? bounds.refuse(rule, `an MCP server named ${name}`);
    const written = bounds.source?.document.mcp?.[name] ?? {};
    const wider = widerGrant(server, most) ?? widerSetting(written, document.mcp[name] ?? {});
    if (wider === undefined) return { ...server, timeout: Math.min(server.timeout, most.timeout) };
    const isWritten = Object.hasOwn(written, wider);
    return bounds.refuse(
      isWritten ? `${rule}.${wider}` : rule,
      `${isWritten ? "this value of" : "leaving out"} ${wider}`,
    );
  });
}

/** What bounds the agent bounds each server too. */
function checkReach(bounds: Bounds, server: McpServer): void {
  const { path, document, policy } = bounds.ceiling;
  if (policy.profile === "text" && (!isStdio(server) || server.allow.length > 0)) {
    bounds.refuse(server.rule, "any network: it sets the text profile");
  }
  if (!isStdio(server)) return;
  const unpassable = server.passEnv.find((name) => document.pass_env && !document.pass_env.includes(name));
  if (unpassable && !document.mcp) bounds.refuse(`${server.rule}.pass_env`, `passing ${unpassable}`);
  for (const rule of new Set(server.allow.map((entry) => entry.rule))) {
    const opened = server.allow.filter((entry) => entry.rule === rule);
    at(placeOf(bounds.source, rule), () => {
      refuseIfDenied(opened, policy.network.deny);
      refuseIfOutside(opened, document.network?.allow && policy.network.allow, path);
    });
  }
}

function widerGrant(asked: McpServer, most: McpServer): string | undefined {
  // As text, a pattern falls under another only when all of its names do.
  if (!asked.tools.every((pattern) => most.tools.some((bound) => wildcardMatches(bound, pattern)))) return "tools";
  return (["resources", "prompts", "sampling"] as const).find((key) => asked[key] && !most[key]);
}

function widerSetting(asked: WrittenServer, most: WrittenServer): string | undefined {
  const text = (value: unknown): string | undefined => JSON.stringify(value);
  const variables = ({ env = {} }: WrittenServer): string[] => Object.entries(env).map(String).sort();
  const isPart = (some: unknown[] = [], all: unknown[] = []): boolean =>
    some.every((item) => all.some((other) => text(item) === text(other)));
  const isNoWider = {
    command: text(asked.command) === text(most.command),
    url: asked.url === most.url,
    // A variable can widen a server by being there, or by being absent.
    env: text(variables(asked)) === text(variables(most)),
    pass_env: isPart(asked.pass_env, most.pass_env),
    network: isPart(asked.network?.allow, most.network?.allow),
    capabilities: isPart(asked.capabilities, most.capabilities),
    project: most.project !== "original" || asked.project === "original",
  };
  return Object.entries(isNoWider).find(([, holds]) => !holds)?.[0];
}
