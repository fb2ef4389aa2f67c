import { coversDestination } from "../../core/host.ts";
import type { HostRule, NetworkPolicy, Policy } from "../../core/policy.ts";
import { isBuiltIn } from "../../core/production.ts";
import { listed } from "../../core/text.ts";
import type { Entry } from "./entries.ts";

/** A policy file's content. */
export type Document = Record<string, unknown>;

const SIZE_UNITS: [string, number][] = [
  ["GiB", 2 ** 30],
  ["MiB", 2 ** 20],
  ["KiB", 2 ** 10],
  ["B", 1],
];
const TIME_UNITS: [string, number][] = [
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
  ["ms", 1],
];

/** A recorded policy as a file would say it, with a new allow list and capabilities. Adds to `notes` what the record cannot give back. */
export function documentOf(policy: Policy, allow: Entry[], capabilities: Document, notes: string[]): Document {
  const { limits, workspace, approvals, observe } = policy;
  const setNames = Object.keys(policy.env);
  if (setNames.length > 0) {
    notes.push(
      `The record holds no values of variables. The run set ${listed(setNames, 20)}: these are now under pass_env, so export them, or move them to env with their values.`,
    );
  }
  if (policy.mcp) {
    notes.push(
      "The MCP servers and their capabilities are left out, because the record does not hold all of their settings. Copy them from your policy.",
    );
  }
  if (approvals.webhook) notes.push("approvals.webhook is left out, because the record does not hold its secret part.");
  const rules = policy.rules.filter((rule) => !isAdministrators(rule.name) && !isBuiltIn(rule));
  if (rules.length > 0)
    notes.push("The rules are kept, without their examples. One that denied or asked will do so again.");
  return withoutEmpty({
    version: 1,
    profile: policy.profile,
    isolation: policy.isolation === "vm" ? "vm" : undefined,
    vm: policy.vm,
    image: policy.image === "host" ? undefined : policy.image,
    pass_env: [...policy.passEnv, ...setNames],
    mounts: policy.mounts,
    limits: withoutEmpty({
      ...limits,
      time: exactly(limits.time, TIME_UNITS),
      memory: exactly(limits.memory, SIZE_UNITS),
      disk: exactly(limits.disk, SIZE_UNITS),
    }),
    workspace: withoutEmpty({
      hide: workspace.hide,
      show: workspace.show,
      protect: workspace.protect,
      sensitive: workspace.sensitive,
    }),
    rules: rules.map(({ name, on, when, effect, reason }) => withoutEmpty({ name, on, when, then: effect, reason })),
    approvals: policy.rules.some(({ effect }) => effect === "ask")
      ? { timeout: exactly(approvals.timeout, TIME_UNITS) }
      : {},
    network: networkOf(policy.network, allow, notes),
    capabilities,
    observe: withoutEmpty({
      sensor: observe?.sensor,
      prompts: observe?.prompts,
      models: observe?.models?.map(({ host, port }) => `${host}:${port}`),
      on_high_finding: observe?.onHighFinding,
    }),
  });
}

function networkOf(network: NetworkPolicy, allow: Entry[], notes: string[]): Document {
  const { proxy, maxSent } = network;
  const isOwnProxy = proxy?.setting === "network.proxy";
  if (isOwnProxy && proxy.url.includes("@")) notes.push("The record holds no login for the proxy. Add it to its URL.");
  const isNeeded = (denied: HostRule): boolean =>
    allow.some((entry) => typeof entry !== "string" && coversDestination(denied, entry.host, entry.port));
  return withoutEmpty({
    hosts: network.hosts,
    ca: network.caOrigins?.flatMap(({ setting, path }) => (setting === "network.ca" && path ? [path] : [])),
    proxy: isOwnProxy ? withoutEmpty({ url: proxy.url.replace(/\/\/.*@/, "//"), except: proxy.except }) : undefined,
    max_sent: withoutEmpty({
      per_host: exactly(maxSent.perHost, SIZE_UNITS),
      per_run: exactly(maxSent.perRun, SIZE_UNITS),
    }),
    publish: network.publish.map(({ hostPort, port }) => (hostPort === port ? port : `${hostPort}:${port}`)),
    // `localhost` is recorded under both of its spellings.
    deny: network.deny
      .filter((denied) => !isAdministrators(denied.rule) && denied.host !== "127.0.0.1" && !isNeeded(denied))
      .flatMap(({ host, ports }) => (ports === "any" ? [{ host }] : ports.map((port) => ({ host, port })))),
    allow,
  });
}

/** What comes from the administrator's file has that file's path before its name, and applies in any case. */
function isAdministrators(name: string): boolean {
  return name.startsWith("/");
}

function exactly(amount: number | undefined, units: [string, number][]): string | undefined {
  if (amount === undefined) return undefined;
  const [name, size] = units.find(([, unit]) => amount % unit === 0) ?? ["", 1];
  return `${amount / size}${name}`;
}

function withoutEmpty(map: Document): Document {
  const isEmpty = (value: unknown): boolean =>
    value === undefined || (typeof value === "object" && Object.keys(value ?? {}).length === 0);
  return Object.fromEntries(Object.entries(map).filter(([, value]) => !isEmpty(value)));
}
