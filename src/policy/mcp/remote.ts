import { canonicalHost, insideName, portOfUrl } from "../../core/host.ts";
import { isStdio, type RemoteServer } from "../../core/mcp.ts";
import type { HostRule, Policy } from "../../core/policy.ts";
import { type PolicySource, placeOf } from "../document.ts";
import { placed, refusal } from "../problems.ts";

/** Where a remote server is, as the gateway spells it. Like a capability's, its name may lead to a private address. */
export function placeOfServer({ url, rule }: RemoteServer): HostRule & { ports: [number] } {
  const address = new URL(url);
  const host = canonicalHost(address.hostname) ?? "";
  return { host: insideName(host), ports: [portOfUrl(address)], rule, mayBePrivate: true };
}

/** A remote server's port is closed to the sandbox, so an entry that names it would only mislead. */
export function refuseWaysRound(source: PolicySource, { mcp = [], network }: Policy): void {
  const entries = [...network.allow, ...mcp.filter(isStdio).flatMap(({ allow }) => allow)];
  for (const server of mcp) {
    if (isStdio(server)) continue;
    const { host, ports } = placeOfServer(server);
    if (host === "") {
      throw placed(
        placeOf(source, `${server.rule}.url`),
        refusal("This host cannot be reached.", "Use a name or an IPv4 address."),
      );
    }
    const entry = entries.find((one) => one.host === host && (one.ports === "any" || one.ports.includes(ports[0])));
    if (!entry) continue;
    throw placed(
      placeOf(source, entry.rule),
      refusal(
        `${host}:${ports[0]} is the MCP server ${server.name}, and this would lead past its list of tools.`,
        "Remove the entry. To use other paths there, write a capability.",
      ),
    );
  }
}
