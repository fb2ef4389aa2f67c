import { isObject } from "../../core/json.ts";
import type { PolicyDocument } from "../../policy/schema.ts";

type Picks<Definitions> = Record<string, Partial<NonNullable<Definitions>[keyof NonNullable<Definitions>]>>;

/** By name. Each is a whole definition, or the keys to narrow in one that the operator or `catalogue` defined. */
export type Capabilities = Picks<PolicyDocument["capabilities"]>;

export interface Policy extends Omit<PolicyDocument, "capabilities" | "mcp"> {
  capabilities?: Capabilities;
  mcp?: Picks<PolicyDocument["mcp"]>;
}

/** With the addresses and credentials in here, one policy serves on this machine and on a server. */
export type Catalogue = Pick<PolicyDocument, "capabilities" | "mcp">;

/** Lays each pick over its definition. What is not of a policy's shape is left for the driver to refuse. */
export function withDefinitions<Given>(picks: Given, definitions: Record<string, object> | undefined): Given {
  if (!definitions || !isObject(picks)) return picks;
  const whole = Object.entries(picks).map(([name, pick]) => [
    name,
    Object.hasOwn(definitions, name) && isObject(pick) ? { ...definitions[name], ...pick } : pick,
  ]);
  return Object.fromEntries(whole);
}

export function policyWith<Given>(policy: Given, catalogue: Catalogue): Given {
  if (!isObject(policy)) return policy;
  const keys = (["capabilities", "mcp"] as const).filter((key) => policy[key] !== undefined);
  return { ...policy, ...Object.fromEntries(keys.map((key) => [key, withDefinitions(policy[key], catalogue[key])])) };
}
