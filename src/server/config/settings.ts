import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { type Address, isProtectedUrl, parseAddress } from "../../core/address.ts";
import { errorMessage } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { placeOf } from "../../policy/document.ts";
import { at, placed, refusal } from "../../policy/problems.ts";
import { parseWebUrl } from "../../policy/web-url.ts";
import type { BodyLimits } from "../api/route.ts";
import type { Role } from "../auth/roles.ts";
import { DEFAULT_LISTEN_LIMITS, type ListenLimits, refuseExposed } from "../listen/listener.ts";
import { type ClusterSettings, readCluster } from "./cluster.ts";
import { type ConfigSource, readConfig } from "./parse.ts";
import { readTenants, type TenantSettings } from "./tenants.ts";
import { defined, fault, pathAt, sizeAt, timeAt } from "./values.ts";

const DEFAULT_ADDRESS = "127.0.0.1:7410";

export interface ServerFlags {
  config?: string;
  listen?: string;
  plainHttp?: boolean;
  selfApproval?: boolean;
}

export interface ClaimMapping {
  claims: Record<string, string[]>;
  tenant: string;
  roles: Role[];
}

export interface IssuerSettings {
  name: string;
  issuer: string;
  audience: string;
  userClaim: string;
  mappings: ClaimMapping[];
}

export interface Settings {
  /** Missing if there is no configuration file. */
  file?: string;
  /** The server's own part of the state folder. */
  folder: string;
  address: Address;
  urls: string[];
  /** Paths. */
  tls?: { cert: string; key: string };
  plainHttp: boolean;
  /** A Postgres URL, which can hold a password. */
  database?: string;
  tenants: Map<string, TenantSettings>;
  issuers: IssuerSettings[];
  listenLimits: ListenLimits;
  bodyLimits: Partial<BodyLimits>;
  /** Milliseconds. */
  shutdown: number;
  cluster?: ClusterSettings;
}

/** A file is read only if it is named: one in the current folder could be a cloned project's. */
export async function loadSettings(host: HostContext, flags: ServerFlags): Promise<Settings> {
  const named = flags.config ?? (host.env.CORDON_SERVER_CONFIG || undefined);
  const file = named === undefined ? undefined : resolve(host.cwd, named);
  const source: ConfigSource = file ? readConfig(file) : { path: "/server.yaml", document: { version: 1 }, lines: {} };
  const { urls = [], tls, plain_http: plainHttp = false, limits = {}, shutdown = "25s" } = source.document;
  const folder = join(host.stateDir, "server");
  const tenants = await readTenants(source, host, folder);
  if (flags.selfApproval) for (const tenant of tenants.values()) tenant.selfApproval = true;
  const exposure = {
    tls: tls && { cert: pathAt(source, tls.cert, host.home), key: pathAt(source, tls.key, host.home) },
    plainHttp: flags.plainHttp ?? plainHttp,
  };
  const address = at(flags.listen === undefined ? placeOf(source, "listen") : "--listen", () => {
    const parsed = parseAddress(flags.listen ?? String(source.document.listen ?? DEFAULT_ADDRESS));
    refuseExposed({ address: parsed, ...exposure });
    return parsed;
  });
  const { connections, json, file: largestFile, header_time: headers, request_time: request } = limits;
  const database = databaseOf(source, host);
  return {
    file,
    folder,
    address,
    ...exposure,
    urls: urls.map((url, index) => at(placeOf(source, `urls[${index}]`), () => parseWebUrl(url).origin)),
    database,
    tenants,
    issuers: issuersOf(source, tenants),
    listenLimits: {
      ...DEFAULT_LISTEN_LIMITS,
      ...(connections && { connections }),
      ...(headers && { headerTime: timeAt(source, "limits.header_time", headers) }),
      ...(request && { requestTime: timeAt(source, "limits.request_time", request) }),
    },
    bodyLimits: {
      ...(json && { json: sizeAt(source, "limits.json", json) }),
      ...(largestFile && { file: sizeAt(source, "limits.file", largestFile) }),
    },
    shutdown: timeAt(source, "shutdown", shutdown),
    cluster: readCluster(source, host, database),
  };
}

/** No error quotes the URL. */
export function databaseOf(source: ConfigSource, { env, home }: HostContext): string | undefined {
  const { database } = source.document;
  if (database === undefined && !env.CORDON_DATABASE_URL) return undefined;
  const place = database === undefined ? "CORDON_DATABASE_URL" : placeOf(source, "database");
  let url: string | undefined;
  if (typeof database !== "object") url = database ?? env.CORDON_DATABASE_URL;
  else if ("env" in database) url = env[database.env];
  else {
    try {
      url = readFileSync(pathAt(source, database.file, home), "utf8");
    } catch (error) {
      throw placed(place, refusal(`Cannot read it: ${errorMessage(error)}`, "Check the path and its permissions."));
    }
  }
  if (url !== undefined && /^postgres(ql)?:\/\//.test(url.trim())) return url.trim();
  const problem = url === undefined ? "The variable is not set." : "This is not a Postgres URL.";
  throw placed(place, refusal(problem, "Give one such as postgres://USER:PASSWORD@HOST/DATABASE."));
}

function issuersOf(source: ConfigSource, tenants: Map<string, TenantSettings>): IssuerSettings[] {
  const all = Object.entries(source.document.oidc ?? {});
  return all.map(([name, { issuer, audience, user_claim: userClaim = "sub", map }]) => {
    const key = `oidc.${name}`;
    if (!isProtectedUrl(issuer) || /[?#@]/.test(issuer))
      throw fault(
        source,
        `${key}.issuer`,
        "This is not a plain https URL.",
        "Copy the iss claim of one of its tokens.",
      );
    const [first] = all.find(([, other]) => other.issuer === issuer) ?? [];
    if (first !== name) throw fault(source, `${key}.issuer`, `oidc.${first} has this issuer too.`, "Merge the two.");
    const mappings = map.map(({ claims: written, tenant, roles }, index): ClaimMapping => {
      defined(source, `${key}.map[${index}].tenant`, tenant, "tenants", tenants);
      const claims = Object.entries(written).map(([claim, values]) => [claim, [values].flat().map(String)] as const);
      const narrows = ([claim, patterns]: (typeof claims)[number]): boolean =>
        !["iss", "aud"].includes(claim) && !patterns.some((pattern) => /^\*+$/.test(pattern));
      if (claims.some(narrows)) return { claims: Object.fromEntries(claims), tenant, roles };
      const message = "This matches every token, and a CI system gives one to each of its customers.";
      throw fault(source, `${key}.map[${index}].claims`, message, "Name a claim that only your callers have.");
    });
    return { name, issuer, audience, userClaim, mappings };
  });
}
