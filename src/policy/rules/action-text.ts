import type { Action, ConnectAction, HttpAction } from "../../core/decision.ts";
import { CordonError } from "../../core/errors.ts";
import { canonicalHost, insideName } from "../../core/host.ts";
import { isObject } from "../../core/json.ts";
import { FIELD_TYPES } from "./environment.ts";
import type { Kind } from "./fields.ts";
import { spellingProblem } from "./never.ts";

const FORMS = "Write HOST:PORT, as in example.com:443, or METHOD URL, as in GET https://example.com/path.";
const REQUEST = /^(?:([a-z_-]+)\s+)?(https?):\/\/([^/?#]*)([^?#]*)(?:\?([^#]*))?(?:#.*)?$/is;

/** What an action that is written as an object has, where it does not say. */
const DEFAULTS: Record<Kind, object> = {
  connect: { host: "example.com", port: 443 },
  http: { scheme: "https", host: "example.com", port: 443, method: "GET", path: "/", query: "" },
  exec: { program: "true", args: [], cwd: "/" },
  tool: { tool: "", arguments: {} },
  capability: { capability: "", kind: "http", operation: "", writes: false, target: "" },
};

const IS_OF_TYPE: Record<string, (value: unknown) => boolean> = {
  string: (value) => typeof value === "string",
  int: Number.isInteger,
  bool: (value) => typeof value === "boolean",
  "list<string>": (value) => Array.isArray(value) && value.every((item) => typeof item === "string"),
  "map<string, dyn>": isObject,
};

/** `HOST:PORT`, `METHOD URL` or a URL alone. The path stays as it is typed, dot segments and all. */
export function parseNetworkAction(text: string): ConnectAction | HttpAction {
  const [, method = "GET", schemeText, authority = "", path, query = ""] = REQUEST.exec(text.trim()) ?? [];
  if (schemeText === undefined) return { on: "connect", ...parseAuthority(text.trim()) };
  const scheme = schemeText.toLowerCase() === "https" ? "https" : "http";
  return {
    on: "http",
    scheme,
    ...parseAuthority(authority, scheme === "https" ? 443 : 80),
    method: method.toUpperCase(),
    path: asSent(path || "/"),
    query: asSent(query),
  };
}

/** An action from some of its fields. Its kind is `on`, or else the expected one. */
export function actionFromFields(value: unknown, expected?: Kind): Action {
  if (!isObject(value)) throw new CordonError("An action is a text, or a map of its fields.");
  const { on = expected, ...fields } = value;
  if (!isKind(on) || (expected && on !== expected)) {
    throw new CordonError(`"on" must be ${expected ?? `one of ${Object.keys(FIELD_TYPES).join(", ")}`}.`);
  }
  const names = Object.keys(DEFAULTS[on]);
  for (const [name, field] of Object.entries(fields)) {
    const type = names.includes(name) ? FIELD_TYPES[on][name] : undefined;
    if (!type) throw new CordonError(`"${name}" is not one of the fields ${names.join(", ")}.`);
    if (!IS_OF_TYPE[type]?.(field)) throw new CordonError(`"${name}" must be of the type ${type}.`);
    const cause = typeof field === "object" ? undefined : spellingProblem(name, String(field));
    if (cause) throw new CordonError(`"${name}" cannot be '${field}': ${cause}.`);
  }
  return { on, ...DEFAULTS[on], ...(fields.scheme === "http" && { port: 80 }), ...fields } as Action;
}

function parseAuthority(text: string, usualPort?: number): { host: string; port: number } {
  const [, name = "", digits] = /^([^:]*)(?::(\d{1,5}))?$/.exec(text) ?? [];
  const host = canonicalHost(name);
  const port = digits === undefined ? usualPort : Number(digits);
  if (host === undefined || !port || port > 65_535) {
    // What comes before an @ can be a password.
    throw new CordonError(`"${text.replace(/^.*@/s, "…@")}" is not a host and a port.`, { remedy: FORMS });
  }
  return { host: insideName(host), port };
}

/** A client escapes what a request line cannot hold. */
function asSent(text: string): string {
  return text.replace(/[^!-~]+/g, (part) => Buffer.from(part).toString("hex").toUpperCase().replace(/../g, "%$&"));
}

function isKind(value: unknown): value is Kind {
  return typeof value === "string" && Object.hasOwn(FIELD_TYPES, value);
}
