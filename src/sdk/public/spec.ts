// From the options that people know from `@vercel/sandbox` to a spec and a policy.
import type { SandboxSpec } from "../driver.ts";
import { invalid } from "../errors.ts";
import type { Policy } from "./catalogue.ts";
import { checkKeys } from "./options.ts";

/** Cordon has no `allow-all`. */
export type NetworkPolicy = "deny-all" | { allow?: string[] | Record<string, never[]> };

/** Short forms of a policy's keys. */
export interface PolicyShorthands {
  /** `policy.network.allow`. */
  networkPolicy?: NetworkPolicy;
  /** `policy.limits.cpus`. */
  resources?: { vcpus?: number };
  /** `policy.image`. */
  image?: string;
}

export interface SpecOptions extends Omit<SandboxSpec, "policy">, PolicyShorthands {
  /** As a policy file has it, or such a file's path. A server takes no path. */
  policy?: Policy | string;
}

export const SPEC_KEYS = [
  ...["name", "project", "source", "from", "policy", "env", "timeout", "tags"],
  ...["networkPolicy", "resources", "image"],
];

export function specOf(options: SpecOptions): SandboxSpec {
  const { name, project, source, from, env, timeout, tags } = options;
  if (source !== undefined) checkKeys(source, ["type", "url", "revision", "depth", "snapshotId"], "source");
  return { name, project, source, from, env, timeout, tags, policy: policyOf(options) as SandboxSpec["policy"] };
}

function policyOf({ policy, networkPolicy, resources, image }: SpecOptions): SpecOptions["policy"] {
  const [short] = Object.entries({ networkPolicy, resources, image }).filter(([, value]) => value !== undefined);
  if (!short) return policy;
  if (typeof policy === "string") throw invalid(short[0], "It cannot be added to a policy file.", "Put it there.");
  const whole = { ...policy };
  const once = (option: string, key: string, present: unknown): void => {
    if (present !== undefined) throw invalid(option, `policy.${key} is given too.`, "Keep one of the two.");
  };
  if (image !== undefined) {
    once("image", "image", whole.image);
    whole.image = image;
  }
  if (resources !== undefined) {
    checkKeys(resources, ["vcpus"], "resources");
    once("resources", "limits.cpus", whole.limits?.cpus);
    whole.limits = { ...whole.limits, cpus: resources.vcpus };
  }
  if (networkPolicy === undefined) return whole;
  once("networkPolicy", "network.allow", whole.network?.allow);
  return withNetwork(whole, networkPolicy);
}

export function withNetwork(policy: Policy, networkPolicy: NetworkPolicy): Policy {
  return { ...policy, network: { ...policy.network, allow: hostsOf(networkPolicy) } };
}

function hostsOf(networkPolicy: NetworkPolicy): string[] {
  if (networkPolicy === "deny-all") return [];
  if (typeof networkPolicy === "string") {
    const remedy = 'Name hosts or presets, as in { allow: ["npm"] }, or set policy.network.unlisted to ask.';
    throw invalid("networkPolicy", `Cordon has no ${JSON.stringify(networkPolicy)}.`, remedy);
  }
  checkKeys(networkPolicy, ["allow"], "networkPolicy");
  const { allow = [] } = networkPolicy;
  if (Array.isArray(allow)) return allow;
  if (typeof allow !== "object" || allow === null) throw invalid("networkPolicy.allow", "Expected a list.");
  for (const [host, rules] of Object.entries(allow)) {
    if (rules.length === 0) continue;
    const remedy = "An http capability adds a credential, and policy.network.allow takes methods and paths.";
    throw invalid(`networkPolicy.allow.${host}`, "Cordon does not take these rules.", remedy);
  }
  return Object.keys(allow);
}
