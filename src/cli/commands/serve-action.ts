import { hostInUrl } from "../../core/address.ts";
import { deferred } from "../../core/deferred.ts";
import type { HostContext } from "../../core/host-context.ts";
import { withCauses } from "../../core/log.ts";
import { formatDuration } from "../../core/units.ts";
import { ROLES } from "../../server/auth/roles.ts";
import { DEFAULT_LIFETIME, makeToken } from "../../server/auth/tokens.ts";
import { configJsonSchema } from "../../server/config/schema.ts";
import { loadSettings, type ServerFlags, type Settings } from "../../server/config/settings.ts";
import { DEFAULT_TENANT } from "../../server/config/tenants.ts";
import { type RunningServer, startServer } from "../../server/server.ts";
import { print, printJson, say } from "../output.ts";

const READ_TLS_EVERY_MS = 60_000;

export interface ServeFlags extends ServerFlags {
  check?: boolean;
  schema?: boolean;
}

export async function serve(host: HostContext, flags: ServeFlags): Promise<void> {
  if (flags.schema) return printJson(configJsonSchema());
  const settings = await loadSettings(host, flags);
  if (flags.check) return print(...describe(settings));

  const server = await startServer(host, settings, say);
  const [asked, hurry] = [deferred<void>(), new AbortController()];
  let signals = 0;
  const onSignal = (): void => (signals++ === 0 ? asked.resolve() : hurry.abort());
  process.on("SIGTERM", onSignal).on("SIGINT", onSignal);
  if (settings.tls || settings.cluster)
    process.on("SIGHUP", () => renewTls(server) && say("The certificate was read again."));
  // Kubernetes replaces a Secret's files, and sends no signal.
  if (settings.cluster) setInterval(() => renewTls(server), READ_TLS_EVERY_MS).unref();
  // One request's fault must not end every tenant's sandboxes.
  process.on("unhandledRejection", (error) => say(`a failure that nothing waited for: ${withCauses(error)}`));
  try {
    await greet(host, settings, server);
    await asked.promise;
    say(`Shutting down. Running commands get ${formatDuration(settings.shutdown)}, or until another signal.`);
  } finally {
    await server.close(hurry.signal);
  }
}

async function greet({ user }: HostContext, { file, issuers }: Settings, { url, store }: RunningServer): Promise<void> {
  const hasTokens = (await store.tokens()).length > 0;
  if (!hasTokens && file === undefined) {
    const { text, stored } = makeToken({ user, tenant: DEFAULT_TENANT, roles: [...ROLES] }, DEFAULT_LIFETIME);
    await store.addToken(stored);
    say("This is the first token, with every role. It is shown only now. Make more with: cordon token create");
    print(`Token: ${text}`);
  } else if (!hasTokens && issuers.length === 0) {
    say(`There is no token yet. Make one with: cordon token create USER --config ${file}`);
  }
  print(`Listening on ${url}`);
}

function renewTls(server: RunningServer): boolean {
  try {
    server.renewTls();
    return true;
  } catch (error) {
    say(`The old certificate stays: ${withCauses(error)}`);
    return false;
  }
}

function describe({ address, tls, database, cluster, tenants, issuers }: Settings): string[] {
  const time = (ms: number, endless: string): string => (ms === Infinity ? endless : formatDuration(ms));
  return [
    `listen: ${tls ? "https" : "http"}://${hostInUrl(address.host)}:${address.port}`,
    `state: ${database === undefined ? "files" : "Postgres"}`,
    ...(cluster
      ? [
          `cluster: Pods in ${cluster.workers.namespace}, lease: ${formatDuration(cluster.lease)}, takeover: ${formatDuration(cluster.takeover)}`,
        ]
      : []),
    ...[...tenants.values()].flatMap(({ name, host, offered, quotas, selfApproval, idle, retention, warm }) => [
      `tenant ${name}`,
      `  isolation: ${host.ceiling.policy.isolation === "vm" ? "vm" : "container or vm"}`,
      ...Object.entries<Map<string, unknown>>({ ...offered }).map(
        ([section, all]) => `  ${section}: ${[...all.keys()].join(", ") || "none"}`,
      ),
      `  quotas: ${quotas.sandboxes} sandboxes, ${quotas.snapshots} snapshots, ${quotas.requests} requests`,
      `  idle: ${time(idle, "never")}, retention: ${time(retention, "forever")}`,
      `  warm: ${warm.reduce((sum, { count }) => sum + count, 0)}, self_approval: ${selfApproval}`,
    ]),
    ...issuers.flatMap(({ name, issuer, audience, mappings }) => [
      `issuer ${name}: ${issuer}, for ${audience}`,
      ...mappings.map(({ claims, tenant, roles }) => `  ${JSON.stringify(claims)}: ${roles.join(", ")} in ${tenant}`),
    ]),
  ];
}
