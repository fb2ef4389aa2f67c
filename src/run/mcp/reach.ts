import { coversDestination } from "../../core/host.ts";
import { isStdio } from "../../core/mcp.ts";
import type { Origin } from "../../core/network.ts";
import type { HostRule, NetworkPolicy, Policy } from "../../core/policy.ts";
import { placeOfServer } from "../../policy/mcp/remote.ts";

/**
 * The part of a run's network that one origin has. A server has its own list in place of the run's. Each sees only the
 * destinations of its own capabilities, and only the MCP gateway's own connection reaches a remote server.
 */
export function reachOf(
  { mcp = [], capabilities = [] }: Pick<Policy, "mcp" | "capabilities">,
  network: NetworkPolicy,
  { server: name, holder }: Origin,
): NetworkPolicy {
  const server = mcp.find((one) => one.name === name);
  const held = server ? (isStdio(server) ? server.capabilities : [server.capability]) : holder?.map(rootOf);
  const isKnown = name === undefined || server !== undefined;
  const brokered = network.brokered?.filter(({ rule }) => {
    const owners = capabilities.filter((capability) => capability.rule === rule);
    // What `cordon allow` has granted since the start is the agent's.
    if (name === undefined && !owners.some(({ isReserved }) => isReserved)) return true;
    return rule === "capabilities" ? held?.some(Boolean) : owners.some((owner) => held?.includes(owner.name));
  });
  if (server && !isStdio(server)) return { ...network, allow: [placeOfServer(server)], brokered, unlisted: "deny" };

  const allow = server?.allow ?? (isKnown ? network.allow : []);
  const isOnlyBrokered = ({ host, ports: [port] }: ReturnType<typeof placeOfServer>): boolean =>
    Boolean(brokered?.some((one) => one.host === host && one.port === port)) &&
    !allow.some((rule) => coversDestination(rule, host, port));
  const closed = mcp
    .flatMap((one) => (isStdio(one) ? [] : placeOfServer(one)))
    .filter((place) => !isOnlyBrokered(place))
    // Denying the address too stops the names that lead to it.
    .flatMap((place): HostRule[] => (place.host === "localhost" ? [place, { ...place, host: "127.0.0.1" }] : [place]));
  const own = name === undefined ? {} : ({ unlisted: "deny", allowKey: `mcp.${name}.network.allow` } as const);
  return { ...network, allow, deny: [...network.deny, ...closed], brokered, ...own };
}

/** A delegated grant's id starts with its capability's name. */
function rootOf(grant: string): string {
  return grant.replace(/\/.*/, "");
}
