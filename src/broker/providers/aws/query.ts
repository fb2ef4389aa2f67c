import { Refusal } from "../../refusal.ts";

/** Decoded names and values, in order. */
export type Parameters = [name: string, value: string][];

const MOST_PARAMETERS = 50_000;

/** The client's signature in a presigned URL, of version 4 or 2. It was made with a dummy secret. */
const PRESIGNING =
  /^(X-Amz-(Algorithm|Credential|Date|Expires|SignedHeaders|Signature)|AWSAccessKeyId|Signature|Expires)$/;

/** Leaves only what RFC 3986 calls unreserved, as SigV4 does. */
function uriEncode(text: string): string {
  return encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}

export function encodePath(path: string): string {
  return path.split("/").map(uriEncode).join("/");
}

export function uriDecode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new Refusal("", "The request has a malformed percent escape.");
  }
}

/** A query or a form. */
export function parseParameters(text: string): Parameters {
  const pairs = text.split("&", MOST_PARAMETERS + 1);
  if (pairs.length > MOST_PARAMETERS) throw new Refusal("", `The request has over ${MOST_PARAMETERS} parameters.`);
  return pairs.filter(Boolean).map((pair) => {
    const [name = "", ...value] = pair.replaceAll("+", " ").split("=");
    return [uriDecode(name), uriDecode(value.join("="))];
  });
}

export function withoutPresigning(parameters: Parameters): Parameters {
  return parameters.filter(([name]) => !PRESIGNING.test(name));
}

/** Throws a Refusal if two names differ in case at most. */
export function uniqueParameters(parameters: Parameters): Map<string, string> {
  const seen = new Set<string>();
  for (const [name] of parameters) {
    if (seen.has(name.toLowerCase())) throw new Refusal("", `The parameter ${name.slice(0, 60)} is given twice.`);
    seen.add(name.toLowerCase());
  }
  return new Map(parameters);
}

/** SigV4's canonical form, which is also what is sent. */
export function canonicalQuery(parameters: Parameters): string {
  const compare = (one: string, other: string): number => Number(one > other) - Number(one < other);
  return parameters
    .map(([name, value]) => ({ name: uriEncode(name), value: uriEncode(value) }))
    .sort((one, other) => compare(one.name, other.name) || compare(one.value, other.value))
    .map(({ name, value }) => `${name}=${value}`)
    .join("&");
}
