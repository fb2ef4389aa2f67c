// Turns what a remote caller wrote into what a local driver may be given. Faults of shape are left to that driver.
import { isIP } from "node:net";
import { CordonError } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import { classifyAddress } from "../../gateway/addresses.ts";
import { type DestinationEntry, parseDestination } from "../../policy/destination.ts";
import { didYouMean } from "../../policy/problems.ts";
import { KNOWN_KEYS, type PolicyDocument } from "../../policy/schema.ts";
import { webUrl } from "../../policy/web-url.ts";
import { RUN_ID } from "../../run/store.ts";
import type { SandboxSpec, SandboxUpdate, Source } from "../../sdk/driver.ts";
import { invalid, type SandboxError } from "../../sdk/errors.ts";
import { expandBraces } from "../../workspace/patterns.ts";
import type { TenantSettings } from "../config/tenants.ts";
import { CAPABILITY_KEYS, type KeyClass, MCP_KEYS, POLICY_KEYS } from "./policy-keys.ts";

type Tenant = Pick<TenantSettings, "offered" | "host">;
type Written = Record<string, unknown>;

/** Each file of a workspace is held against each pattern, in the process that all tenants share. */
const MOST_PATTERN_CHARACTERS = 8192;

export function admitSpec(spec: SandboxSpec, tenant: Tenant): SandboxSpec {
  // Each field is named, so that one which is added later does not pass unread.
  const { name, project, source, from, policy = {}, env, timeout, tags } = spec;
  // It would answer in place of the run with that id, and so hide that one's record from an auditor.
  if (name !== undefined && RUN_ID.test(name))
    throw invalid("name", "It could be taken for a sandbox's id.", "Put a word before it.");
  const isOwnWorkspace = project === undefined && from === undefined && source?.type !== "snapshot";
  const admitted = admitPolicy(policy, tenant, isOwnWorkspace);
  return {
    name,
    project: project === undefined ? undefined : picked("project", project, tenant.offered.projects).path,
    source: source && admitSource(source),
    from,
    // Always given, so that no cordon.yaml is read.
    policy: { image: [...tenant.offered.images.values()][0], ...admitted },
    env,
    timeout,
    tags,
  };
}

export function admitUpdate({ policy, allow, grant, extendTimeout }: SandboxUpdate, tenant: Tenant): SandboxUpdate {
  for (const [index, entry] of (allow ?? []).entries()) refuseOwnAddress(`allow[${index}]`, entry);
  return {
    // What is shown is fixed at the start, so here it can only be repeated.
    policy: policy && admitPolicy(policy, tenant, true),
    allow,
    grant: grant && (capabilitiesOf("grant", grant, tenant) as PolicyDocument["capabilities"]),
    extendTimeout,
  };
}

function admitPolicy(policy: unknown, tenant: Tenant, mayShow: boolean): PolicyDocument {
  if (!isObject(policy)) throw invalid("policy", "A server takes a policy itself, and no path.");
  checkKeys(policy, "", "policy");
  const { image, network, workspace, capabilities, mcp } = policy;
  const allow = isObject(network) && Array.isArray(network.allow) ? network.allow : [];
  for (const [index, entry] of allow.entries()) refuseOwnAddress(`policy.network.allow[${index}]`, entry);
  if (
    isObject(workspace) &&
    workspace.show !== undefined &&
    !mayShow &&
    !tenant.host.ceiling.document.workspace?.show
  ) {
    throw closed("policy.workspace.show", "files");
  }
  if (isObject(workspace)) refuseCostlyPatterns(workspace);
  const servers = mcp === undefined ? undefined : picks("policy.mcp", mcp, tenant.offered.mcp, () => MCP_KEYS);
  const held = Object.values(servers ?? {}).flatMap((server) => server.capabilities ?? []);
  const granted = {
    ...Object.fromEntries(held.map((name) => [name, tenant.offered.capabilities.get(name)])),
    ...(capabilities !== undefined && capabilitiesOf("policy.capabilities", capabilities, tenant)),
  };
  return {
    ...policy,
    ...(image !== undefined && { image: picked("policy.image", image, tenant.offered.images) }),
    ...(Object.keys(granted).length > 0 && { capabilities: granted }),
    ...(servers && { mcp: servers }),
  } as PolicyDocument;
}

/** `holder` names the map in POLICY_KEYS, and `field` in the request. */
function checkKeys(value: unknown, holder: string, field: string): void {
  const classes = Object.hasOwn(POLICY_KEYS, holder) ? POLICY_KEYS[holder] : undefined;
  if (!classes) return;
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) checkKeys(item, holder, `${field}[${index}]`);
  }
  for (const [key, inner] of isObject(value) ? Object.entries(value) : []) {
    if (inner !== undefined && classOf(classes, key, field, KNOWN_KEYS[holder]) === "checked")
      checkKeys(inner, holder ? `${holder}.${key}` : key, `${field}.${key}`);
  }
}

/** Throws unless a caller may write the key. `ofFormat` are the keys that a local policy has there. */
function classOf(classes: Record<string, KeyClass>, key: string, parent: string, ofFormat: string[] = []): KeyClass {
  const found = Object.hasOwn(classes, key) ? classes[key] : undefined;
  const field = `${parent}.${key}`;
  if (typeof found === "string") return found;
  if (found) throw closed(field, found.closed);
  if (ofFormat.includes(key)) throw invalid(field, "A server does not take this key.", "Remove it.");
  const open = Object.keys(classes).filter((name) => typeof classes[name] === "string");
  throw invalid(field, "Unknown key.", didYouMean(key, open) ?? `The keys here are: ${open.join(", ")}.`);
}

function refuseCostlyPatterns(workspace: Written): void {
  let left = MOST_PATTERN_CHARACTERS;
  for (const [key, list] of Object.entries(workspace)) {
    for (const pattern of Array.isArray(list) ? list : []) {
      left -= typeof pattern === "string" ? writtenOutLength(pattern) : 0;
      if (left >= 0) continue;
      const problem = `With their braces written out, all patterns may have ${MOST_PATTERN_CHARACTERS} characters.`;
      throw invalid(`policy.workspace.${key}`, problem, "Use fewer or shorter ones.");
    }
  }
}

function writtenOutLength(pattern: string): number {
  try {
    return pattern.length > MOST_PATTERN_CHARACTERS ? Infinity : expandBraces(pattern).join("").length;
  } catch {
    return Infinity;
  }
}

function capabilitiesOf(field: string, written: unknown, { offered }: Tenant): Written {
  return picks(field, written, offered.capabilities, ({ kind }) => CAPABILITY_KEYS[kind]);
}

/** Each of the operator's definitions, with the keys that the caller narrows laid over it. */
function picks<T extends object>(
  field: string,
  written: unknown,
  offered: Map<string, T>,
  keysOf: (definition: T) => Record<string, KeyClass>,
): Record<string, T> {
  if (!isObject(written)) throw invalid(field, "Expected names with values.", "Write { NAME: {} }.");
  const entries = Object.entries(written).map(([name, narrowing]) => {
    const own = `${field}.${name}`;
    const definition = picked(own, name, offered);
    if (!isObject(narrowing)) throw invalid(own, "Expected the keys to narrow.", "Write {} to take it as it is.");
    for (const key of Object.keys(narrowing)) classOf(keysOf(definition), key, own);
    if (narrowing.kind !== undefined && narrowing.kind !== (definition as Written).kind)
      throw invalid(`${own}.kind`, "The operator gave it another kind.", "Leave the key out.");
    return [name, { ...definition, ...narrowing }];
  });
  return Object.fromEntries(entries);
}

/** What another tenant is offered gets the same answer as what nobody is. */
function picked<T>(field: string, name: unknown, offered: Map<string, T>): T {
  const found = typeof name === "string" ? offered.get(name) : undefined;
  if (found !== undefined) return found;
  const remedy =
    offered.size > 0 ? `Pick one of: ${[...offered.keys()].join(", ")}.` : "Ask the operator to define one.";
  throw invalid(field, "The operator offers nothing of this name.", remedy);
}

/** The gateway refuses a name that leads to such an address. Only these spellings would open one. */
function refuseOwnAddress(field: string, entry: unknown): void {
  const text = isObject(entry) ? entry.host : entry;
  if (typeof text !== "string") return;
  try {
    if (!isOwnHost(parseDestination(entry as DestinationEntry).host)) return;
  } catch (error) {
    throw error instanceof CordonError ? invalid(field, error.message, error.remedy) : invalid(field, "It is no host.");
  }
  throw closed(field, "addresses");
}

function isOwnHost(host: string): boolean {
  return /(^|\.)localhost$/.test(host) || (isIP(host) !== 0 && classifyAddress(host) !== "public");
}

function admitSource(source: Source): Source {
  if (source.type === "snapshot") return source;
  const url = webUrl(source.url);
  if (!url) throw invalid("source.url", "A server takes only an http or https URL.");
  if (url.hostname.startsWith("[")) throw closed("source.url", "addresses");
  refuseOwnAddress("source.url", url.hostname);
  return { ...source, url: url.href };
}

function closed(field: string, what: string): SandboxError {
  const remedy = "Remove it. A caller picks from the capabilities, images and projects that the operator defined.";
  return invalid(field, `A remote caller cannot set this, because it could name the server's ${what}.`, remedy);
}
