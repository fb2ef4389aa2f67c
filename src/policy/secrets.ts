import type { Policy } from "../core/policy.ts";

/** A policy that may be printed or recorded: `env` keeps its names, but its values can be secrets. */
export function withoutSecrets(policy: Policy): Policy {
  return { ...policy, env: Object.fromEntries(Object.keys(policy.env).map((name) => [name, "(not shown)"])) };
}
