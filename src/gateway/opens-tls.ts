import type { HostRule, NetworkPolicy } from "../core/policy.ts";

/** Whether an entry covers only some HTTP requests. */
export function isRestricted(rule: HostRule): boolean {
  return rule.methods !== undefined || rule.paths !== undefined;
}

/** Whether an entry, or the ceiling, can make the gateway open TLS. `http` rules can too. */
export function opensTls(network: NetworkPolicy): boolean {
  return network.allow.some(isRestricted) || (network.ceiling?.some(isRestricted) ?? false);
}
