import { type Capability, type CapabilitySpec, presetOf } from "../../core/capability.ts";
import { isObject } from "../../core/json.ts";
import { describeKeys } from "../capabilities/describe.ts";
import { resolveCapabilities } from "../capabilities/resolve.ts";
import { withoutArguments } from "../secrets.ts";
import type { Bounds } from "./bounds.ts";

/** They give the sandbox nothing, or are lowered rather than compared. */
const FREE_KEYS = ["token_env", "require_token", "expires", "uses"];
const LOGIN_KEYS = ["kind", "api", "url", "auth", "credential"];

/**
 * Where the ceiling lists capabilities, a run has only those, under the same names and no wider. The name matters,
 * because the ceiling's rules know a capability by it, and a second copy would double its uses.
 */
export function boundedCapabilities(bounds: Bounds, asked: Capability[], home: string): Capability[] {
  const { source, document } = bounds.ceiling;
  if (!document.capabilities && !document.mcp) return asked;
  // Each user keeps credentials in their own home.
  const listed = resolveCapabilities(source, false, home);
  // A preset's login only reads where the preset does, which `network.allow` bounds.
  const isFree = ({ spec, rule }: Capability): boolean =>
    presetOf(spec) !== undefined || (!document.capabilities && !rule.startsWith("mcp."));
  return asked.map((capability) =>
    isFree(capability) ? capability : bounded(bounds, fitted(bounds, capability, listed), listed),
  );
}

/** Nobody wrote an agent's capability, so it takes the name and bounds that the ceiling has for the same login. */
function fitted(bounds: Bounds, asked: Capability, listed: Capability[]): Capability {
  if (asked.agent === undefined) return asked;
  const isSameLogin = (spec: Record<string, unknown>, own: Record<string, unknown> = asked.spec): boolean =>
    LOGIN_KEYS.every((key) => isSame(spec[key], own[key]));
  const most =
    listed.find(({ spec }) => isSameLogin(spec)) ??
    bounds.refuse(
      `agent ${asked.agent}`,
      `a model capability with the credential ${describeKeys(withoutArguments(asked).spec.credential ?? {})}`,
    );
  const spec = { ...most.spec, token_env: asked.spec.token_env };
  return { ...asked, name: most.name, rule: most.rule, spec };
}

function bounded(bounds: Bounds, asked: Capability, listed: Capability[]): Capability {
  const { name, rule } = asked;
  const most = listed.find((one) => one.name === name) ?? bounds.refuse(rule, `a capability named ${name}`);
  const wider = widerKey(asked.spec, most.spec);
  if (wider !== undefined) {
    const isWritten = Object.hasOwn(asked.spec, wider);
    bounds.refuse(isWritten ? `${rule}.${wider}` : rule, isWritten ? `this value of ${wider}` : `leaving out ${wider}`);
  }
  const { expires: lifetime, uses } = bounds.lowered(rule, amountsOf(asked), amountsOf(most));
  const spec: CapabilitySpec = {
    ...asked.spec,
    ...(lifetime !== asked.lifetime && { expires: most.spec.expires }),
    ...(uses !== undefined && { uses }),
    ...(most.spec.require_token && { require_token: true }),
  };
  // The same words would run another program in another folder.
  return { ...asked, spec, folder: most.folder, ...(lifetime !== undefined && { lifetime }) };
}

function amountsOf({ lifetime, spec: { uses } }: Capability): { expires?: number; uses?: number } {
  return { ...(lifetime !== undefined && { expires: lifetime }), ...(uses !== undefined && { uses }) };
}

/** A key that only one side has counts as wider: its default is the provider's business. */
export function widerKey(asked: Record<string, unknown>, most: Record<string, unknown>): string | undefined {
  const keys = [...Object.keys(asked), ...Object.keys(most)].filter((key) => !FREE_KEYS.includes(key));
  return keys.find((key) => {
    const [value, bound] = [asked[key], most[key]];
    if (key.startsWith("max_") && typeof value === "number" && typeof bound === "number") return value > bound;
    return !(key === "tables" || Array.isArray(value) ? isPartOf(value, bound) : isSame(value, bound));
  });
}

/** Every list of a capability is an allow list, and `tables` is a map of them. */
function isPartOf(value: unknown, bound: unknown): boolean {
  if (Array.isArray(value) && Array.isArray(bound)) {
    return value.every((item) => bound.some((allowed) => isSame(item, allowed)));
  }
  return isObject(value) && isObject(bound) && Object.entries(value).every(([key, list]) => isPartOf(list, bound[key]));
}

/** The schema has put the keys of both in one order. */
function isSame(a: unknown, b: unknown): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}
