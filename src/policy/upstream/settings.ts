import type { HostContext } from "../../core/host-context.ts";
import type { NetworkPolicy } from "../../core/policy.ts";
import type { PolicySource } from "../document.ts";
import { OwnFiles } from "../own-files.ts";
import type { FollowedProxy, ProxySetting } from "./proxy.ts";
import { type Roots, rootsOfSetting, SYSTEM_ROOTS } from "./roots.ts";

const CA_VARIABLES = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

/** How a preset's tool is set to reach its registry. */
export interface ToolUpstream {
  roots?: Roots[];
  proxy?: ProxySetting;
}

export interface Upstream extends Pick<NetworkPolicy, "ca" | "caOrigins" | "proxy"> {
  notes: string[];
}

/** The roots and the proxy that the gateway uses: the policy's, and those that the person set outside the project. */
export async function resolveUpstream(
  source: PolicySource | undefined,
  tools: ToolUpstream[],
  projectRoot: string,
  host: HostContext,
): Promise<Upstream> {
  const own =
    source?.document.network?.ca === undefined ? [] : (await import("./own-roots.ts")).ownRoots(source, host.home);
  const files = new OwnFiles(projectRoot, host);
  // These often name one large bundle. It is read once, or not at all if the gateway trusts it anyway.
  const followed = CA_VARIABLES.flatMap((name, index) => {
    const file = host.env[name];
    const isKnown = file === SYSTEM_ROOTS || CA_VARIABLES.slice(0, index).some((earlier) => host.env[earlier] === file);
    return isKnown ? [] : rootsOfSetting(name, file, files);
  });
  const roots = [...own, ...followed, ...tools.flatMap((tool) => tool.roots ?? [])].filter(
    (item, index, all) => all.findIndex(({ pem }) => pem === item.pem) === index,
  );
  return {
    ca: roots.map(({ pem }) => pem),
    caOrigins: roots.map(({ pem: _, ...origin }) => origin),
    ...(await proxyOf(
      source,
      tools.flatMap(({ proxy }) => proxy ?? []),
      host,
    )),
  };
}

async function proxyOf(
  source: PolicySource | undefined,
  ofTools: ProxySetting[],
  host: HostContext,
): Promise<FollowedProxy> {
  if (source?.document.network?.proxy !== undefined) {
    return { proxy: (await import("./proxy.ts")).ownProxy(source), notes: [] };
  }
  const isSet = ofTools.length > 0 || Object.keys(host.env).some((name) => name.toLowerCase().endsWith("_proxy"));
  return isSet ? (await import("./proxy.ts")).followedProxy(ofTools, host) : { notes: [] };
}
