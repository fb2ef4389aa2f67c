import { isObject, type JsonObject } from "../../../core/json.ts";

/** What lies at that path of keys, if anything does. */
export function at(value: unknown, ...keys: string[]): unknown {
  return keys.reduce((inner, key) => (isObject(inner) && Object.hasOwn(inner, key) ? inner[key] : undefined), value);
}

export function textAt(value: unknown, ...keys: string[]): string | undefined {
  const found = at(value, ...keys);
  return typeof found === "string" && found !== "" ? found : undefined;
}

export function listAt(value: unknown, ...keys: string[]): unknown[] {
  const found = at(value, ...keys);
  return Array.isArray(found) ? found : [];
}

/** The value, at that path of keys in new objects. */
export function nested(keys: readonly string[], value: unknown): JsonObject {
  return keys.reduceRight((inner, key) => ({ [key]: inner }), value) as JsonObject;
}
