import type { HttpAction } from "../../core/decision.ts";
import type { RequestTraits } from "../decide.ts";

const LONGEST_METHOD = 32;
const LONGEST_PATH = 2048;
const LONGEST_QUERY = 512;
const LONGEST_PLAIN_VALUE = 19;
const SECRET_NAME = /auth|code|cred|jwt|key|pass|pwd|secret|session|sig|token/i;
const REDACTED = "REDACTED";

/** What the record holds of a request: bounded, and without the values in its query that could be secrets. */
export function recordedRequest(
  { scheme, host, port, method, path, query }: HttpAction,
  traits: RequestTraits = {},
): Omit<HttpAction, "on"> & RequestTraits {
  const plain = query.split("&").map(redact).join("&");
  return {
    scheme,
    host,
    port,
    method: cut(method, LONGEST_METHOD),
    path: cut(path, LONGEST_PATH),
    query: cut(plain, LONGEST_QUERY),
    ...(traits.sendsData && { sendsData: true }),
    ...(traits.overridesMethod && { overridesMethod: true }),
  };
}

function redact(parameter: string): string {
  const name = parameter.slice(0, parameter.indexOf("=") + 1);
  if (name.length > 2 * LONGEST_PLAIN_VALUE) return REDACTED;
  const isPlain = parameter.length - name.length <= LONGEST_PLAIN_VALUE && !SECRET_NAME.test(name);
  return isPlain ? parameter : name + REDACTED;
}

function cut(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most)}…` : text;
}
