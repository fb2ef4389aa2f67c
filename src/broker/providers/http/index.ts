import type { HttpSpec } from "../../../core/capabilities/http.ts";
import { CordonError } from "../../../core/errors.ts";
import { pathMatches, pathReadings } from "../../../core/http-path.ts";
import { withoutSecretValues } from "../../../core/query.ts";
import { sha256 } from "../../../core/sha256.ts";
import { keepLogin } from "../../basic-login.ts";
import { endpointOf } from "../../endpoint.ts";
import type { Headers, HttpRequest } from "../../http/message.ts";
import { arePatternsWithin, isSubset } from "../../narrowing.ts";
import type { HttpUse, Provider, ProviderContext, Service } from "../../provider.ts";
import { Refusal } from "../../refusal.ts";

const READING = ["GET", "HEAD", "OPTIONS"];
/** A body up to this size is shown to whoever is asked, and can be sent again with a fresh credential. */
const HELD_BODY = 65_536;

export const provider: Provider<HttpSpec> = {
  narrowing: {
    methods: (child, parent) => isSubset(methodsOf({ methods: child }), methodsOf(parent)),
    paths: (child, parent) => arePatternsWithin(child, parent.paths, pathMatches),
  },

  async start(spec: HttpSpec, context: ProviderContext): Promise<Service<HttpSpec>> {
    const endpoint = endpointOf(spec.url);
    const base = new URL(spec.url).pathname.replace(/\/+$/, "");
    const server = context.reach(endpoint);
    const credential = context.credential(spec.credential);
    authorization(spec, await credential.get(), context);

    const read = async (request: HttpRequest): Promise<HttpUse<HttpSpec> | undefined> => {
      const paths = pathsBelow(base, request.path);
      if (!paths) return undefined;
      const { method, path, query, body, isWebSocket } = request;
      // A WebSocket, or a body under a reading method, can do all that a POST can.
      const sendsData = isWebSocket || (READING.includes(method) && body.length !== 0);
      const methods = sendsData ? [method, "POST"] : [method];
      const content = (body.length ?? Infinity) <= HELD_BODY ? await body.read(HELD_BODY) : undefined;
      const shownQuery = withoutSecretValues(query);
      return {
        operation: isWebSocket ? "websocket" : method,
        writes:
          spec.protocol === "mcp"
            ? method === "POST" && callsTool(content)
            : methods.some((one) => !READING.includes(one)),
        target: `${method} ${path}${query && `?${shownQuery}`}`,
        detail: [shownQuery === query ? "" : `?${query}`, describeBody(content, body.length)].join("\n").trim(),
        takesWebSocket: true,
        check: (bounds) => crossed(bounds, methods, paths),
        perform: ({ signal }) =>
          credential.attempt((secret) => {
            const headers = { ...request.headers, ...authorization(spec, secret, context) };
            return server.send({ ...request, headers, body: content ?? body }, signal);
          }, content !== undefined),
      };
    };
    const headers = typeof spec.auth === "object" ? [spec.auth.header.toLowerCase()] : [];
    return { destinations: [endpoint], credentialFields: { headers }, readsEveryPath: true, read };
  },
};

/** A message that cannot be read counts as a call. */
function callsTool(message: Buffer | undefined): boolean {
  try {
    const parsed = JSON.parse(String(message));
    return Array.isArray(parsed) || parsed.method === "tools/call";
  } catch {
    return true;
  }
}

function methodsOf({ methods = ["GET"] }: Pick<HttpSpec, "methods">): string[] {
  const named = methods.map((method) => method.toUpperCase());
  return named.includes("GET") ? [...new Set([...named, "HEAD"])] : named;
}

/** Each way in which a server could read the path, from `base` on. Undefined unless all of them lie below it. */
export function pathsBelow(base: string, path: string): string[] | undefined {
  const bases = base === "" ? [""] : (pathReadings(base) ?? []);
  const below = pathReadings(path)?.map((reading) => {
    const found = bases.find((one) => reading === one || reading.startsWith(`${one}/`));
    return found === undefined ? undefined : reading.slice(found.length) || "/";
  });
  return below?.every((one) => one !== undefined) ? below : undefined;
}

function crossed(spec: HttpSpec, methods: string[], paths: string[]): Refusal | undefined {
  const allowed = methodsOf(spec);
  const method = methods.find((one) => !allowed.includes(one));
  if (method) {
    const subject = method === methods[0] ? method : "A WebSocket or a body needs POST, which";
    return new Refusal("methods", `${subject} is not among the granted methods: ${allowed.join(", ")}.`);
  }
  const path = paths.find((one) => !(spec.paths?.some((pattern) => pathMatches(pattern, one)) ?? true));
  return path ? new Refusal("paths", `${path} is not among the granted paths: ${spec.paths?.join(", ")}.`) : undefined;
}

function describeBody(content: Buffer | undefined, length: number | undefined): string {
  if (!content)
    return `(a body of ${length === undefined ? "unstated length" : `${length} bytes`}, which is not shown)`;
  const text = content.toString();
  if (!/[\ufffd\0]/.test(text)) return text;
  return `(${content.length} bytes with SHA-256 ${sha256(content)})`;
}

function authorization({ auth }: HttpSpec, secret: string, context: ProviderContext): Headers {
  if (auth === "basic") {
    const login = secret.includes(":") ? secret : `${secret}:`;
    keepLogin(login, context);
    return { authorization: `Basic ${Buffer.from(login).toString("base64")}` };
  }
  if (/[^\t -~]/.test(secret)) {
    throw new CordonError("The credential has a line break or another character that a header cannot carry.");
  }
  if (typeof auth !== "object") return { authorization: `Bearer ${secret}` };
  // A server may echo the value without its scheme, or decoded.
  const [, scheme, value] = /^(\w+) +(\S+)$/.exec(secret) ?? [];
  if (value) context.keepSecret(value);
  if (value && scheme?.toLowerCase() === "basic") keepLogin(Buffer.from(value, "base64").toString(), context);
  return { [auth.header.toLowerCase()]: secret };
}
