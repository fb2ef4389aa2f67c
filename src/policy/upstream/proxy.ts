import { isIPv4 } from "node:net";
import { canonicalHost } from "../../core/host.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { UpstreamProxy } from "../../core/policy.ts";
import { listed } from "../../core/text.ts";
import { parseHostPattern } from "../destination.ts";
import { type PolicySource, placeOf } from "../document.ts";
import { at, refusal } from "../problems.ts";
import { parseWebUrl, webUrl } from "../web-url.ts";

/** A proxy as a variable or a tool spells it. */
export interface ProxySetting {
  setting: string;
  url: string;
  /** In the form of NO_PROXY, which is used if this is left out. */
  except?: string;
}

export interface FollowedProxy {
  proxy?: UpstreamProxy;
  notes: string[];
}

/** The policy's `network.proxy`. Undefined if it is `none` or left out. */
export function ownProxy(source: PolicySource): UpstreamProxy | undefined {
  const given = source.document.network?.proxy;
  if (given === undefined || given === "none") return undefined;
  const { url, except = [] } = typeof given === "string" ? { url: given } : given;
  return {
    url: at(placeOf(source, "network.proxy"), () => {
      const parsed = parseWebUrl(url);
      if (parsed.pathname === "/" && !parsed.search && !parsed.hash) return proxyUrl(parsed);
      throw refusal(
        "A proxy's URL has no path, and a PAC file is not read.",
        "Write the proxy itself, as in http://proxy.example.com:3128. In a password, write / as %2F, ? as %3F and # as %23.",
      );
    }),
    except: except.map((entry, index) =>
      at(placeOf(source, `network.proxy.except[${index}]`), () => parseHostPattern(entry.trim())),
    ),
    setting: "network.proxy",
  };
}

/** The proxy of the person's environment, or else of a preset's tool. */
export function followedProxy(ofTools: ProxySetting[], { env }: HostContext): FollowedProxy {
  const variable = ["https_proxy", "HTTPS_PROXY"].find((name) => env[name]);
  const chosen: ProxySetting | undefined = variable ? { setting: variable, url: env[variable] ?? "" } : ofTools[0];
  if (!chosen) {
    const other = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"].find((name) => env[name]);
    return { notes: other ? [`${other} is not followed. To use a proxy, set HTTPS_PROXY or network.proxy.`] : [] };
  }
  const entries = (chosen.except ?? (env.no_proxy || env.NO_PROXY) ?? "").split(/[\s,]+/).filter(Boolean);
  if (entries.includes("*")) return { notes: [] };
  const url = webUrl(chosen.url.includes("://") ? chosen.url : `http://${chosen.url}`);
  if (!url) return { notes: [`${chosen.setting} is not an http or https URL, so connections are made directly.`] };
  const ranges = entries.filter((entry) => entry.includes("/"));
  return {
    proxy: { url: proxyUrl(url), except: [...new Set(entries.flatMap(exceptedHosts))], setting: chosen.setting },
    notes:
      ranges.length > 0 ? [`Address ranges go through the proxy although NO_PROXY lists them: ${listed(ranges)}`] : [],
  };
}

/** As in curl, a name also stands for the names below it. A port is ignored. */
function exceptedHosts(entry: string): string[] {
  const host = canonicalHost(entry.replace(/^\*?\./, "").replace(/:\d+$/, ""));
  if (host === undefined) return [];
  return isIPv4(host) ? [host] : [host, `*.${host}`];
}

function proxyUrl({ protocol, username, password, host }: URL): string {
  const login = password ? `${username}:${password}` : username;
  return `${protocol}//${login && `${login}@`}${host}`;
}
