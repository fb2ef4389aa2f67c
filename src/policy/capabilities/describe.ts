import type { CapabilitySpec } from "../../core/capability.ts";
import { isObject } from "../../core/json.ts";
import { shellWord } from "../../core/text.ts";

/** Every key of a capability, so that none of a kind's bounds can be left unsaid: `http, url https://…, methods GET`. */
export function describeSpec({ kind, credential, ...keys }: CapabilitySpec): string {
  return [kind, describeKeys({ ...keys, ...(credential && { credential }) })].filter(Boolean).join(", ");
}

export function describeKeys(keys: object): string {
  return Object.entries(keys)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${shellWord(key)} ${describeValue(value)}`)
    .join(", ");
}

function describeValue(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(describeValue).join(" ")}]`;
  if (isObject(value)) return `{ ${describeKeys(value)} }`;
  const text = String(value);
  // As it is dialled, so that a name with look-alike letters does not pass for a familiar one.
  const isForeignUrl = /^https?:/i.test(text) && /[^!-~]|[%\\]/.test(text) && URL.canParse(text);
  return isForeignUrl ? `${shellWord(text)} (${new URL(text).href})` : shellWord(text);
}
