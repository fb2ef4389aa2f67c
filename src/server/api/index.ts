import { z } from "@hono/zod-openapi";
import { type Context, Hono } from "hono";
import { invalid, SandboxError } from "../../sdk/errors.ts";
import { EVENT_STREAM, KEEP_ALIVE_MS, TUNNEL_PROTOCOL } from "../../sdk/remote/wire.ts";
import { errorResponse, type FailureLog, jsonResponse, logToStderr } from "./errors.ts";
import { checked, jsonBody, queryOf } from "./input.ts";
import type { Bindings } from "./listen.ts";
import { openApiDocument } from "./openapi.ts";
import { bytesReply, type Exchange, jsonReply, messageReply } from "./replies.ts";
import { word } from "./requests.ts";
import type { BodyLimits, Caller, Route, RouteInput } from "./route.ts";
import { PREFIX, ROUTES } from "./routes/index.ts";

export { errorResponse, type FailureLog } from "./errors.ts";
export { answerOn, type Bindings } from "./listen.ts";
export type { BodyLimits, Caller };

export const DEFAULT_LIMITS: BodyLimits = { json: 1024 * 1024, file: 1024 * 1024 * 1024 };

export interface ApiOptions {
  /** Called before anything of a request is read. Throws a `SandboxError` to refuse it. */
  callerFor(request: Request, bindings: Partial<Bindings>): Caller | Promise<Caller>;
  limits?: Partial<BodyLimits>;
  /** Left out: stderr. */
  log?: FailureLog;
  keepAliveMs?: number;
}

type ApiEnv = { Bindings: Bindings };

const NOTHING = z.strictObject({});
const PARAMS = z.record(z.string(), word);

/**
 * /openapi.json, and all of /v1/: add other routes below /v1/ before these. Serve them with `answerOn`,
 * which brings upgrades through the same middleware as other requests.
 */
export function createApi(options: ApiOptions): Hono<ApiEnv> {
  const app = new Hono<ApiEnv>();
  const { callerFor, log = logToStderr, keepAliveMs = KEEP_ALIVE_MS } = options;
  const limits = { ...DEFAULT_LIMITS, ...options.limits };
  let document: object | undefined;
  app.get("/openapi.json", () => {
    document ??= openApiDocument(limits);
    return jsonResponse(document);
  });

  const serve = (path: string, respond: Responder): void => {
    app.all(PREFIX + path.replace(/\{(\w+)\}/g, ":$1"), async (context) => {
      const { raw: request } = context.req;
      const { outgoing } = context.env ?? {};
      const leaving = new AbortController();
      if (request.signal.aborted) leaving.abort();
      else request.signal.addEventListener("abort", () => leaving.abort());
      const acceptsStream = request.headers.get("accept")?.includes(EVENT_STREAM) ?? false;
      const exchange = { leaving, acceptsStream, keepAliveMs, log, cut: outgoing && (() => outgoing.destroy()) };
      try {
        return await respond(context, await callerFor(request, context.env ?? {}), exchange);
      } catch (error) {
        // Work that was aborted has not failed, and nobody reads this answer.
        return errorResponse(leaving.signal.aborted ? invalid("request", "The client left.") : error, log);
      }
    });
  };

  const routes = Object.values(ROUTES).flat();
  for (const path of new Set(routes.map((route) => route.path))) {
    const siblings = routes.filter((route) => route.path === path);
    serve(path, async (context, caller, exchange) => {
      const route = siblings.find(({ method }) => method === context.req.method.toLowerCase());
      if (!route) return wrongMethod(siblings);
      return reply(route, await inputOf(route, context, caller, exchange, limits), exchange, context.env);
    });
  }
  serve("/*", async () => {
    throw new SandboxError("not_found", "There is no such route.", { remedy: "/openapi.json lists them." });
  });
  return app;
}

type Responder = (context: Context<ApiEnv>, caller: Caller, exchange: Exchange) => Promise<Response>;
type Input = RouteInput<string, unknown, unknown>;

function wrongMethod(routes: Route[]): Response {
  const allowed = routes.map(({ method }) => method.toUpperCase()).join(", ");
  const response = errorResponse(invalid("method", `This route takes ${allowed}.`), undefined, 405);
  response.headers.set("allow", allowed);
  return response;
}

async function inputOf(
  route: Route,
  { req }: Context<ApiEnv>,
  caller: Caller,
  { leaving }: Exchange,
  limits: BodyLimits,
): Promise<Input> {
  const hasJson = route.method !== "get" && !route.upload;
  return {
    caller,
    driver: caller.driver,
    acting: { user: caller.user, signal: leaving.signal },
    params: checked(PARAMS, req.param(), "path"),
    query: checked(route.query ?? NOTHING, queryOf(req.url), "query"),
    body: hasJson ? checked(route.body ?? NOTHING, await jsonBody(req.raw, limits.json), "body") : undefined,
    request: req.raw,
    limits,
  };
}

async function reply(route: Route, input: Input, exchange: Exchange, bindings?: Bindings): Promise<Response> {
  if ("json" in route) return jsonReply(exchange, route.json(input), route.status ?? 200);
  if ("messages" in route) return messageReply(exchange, route.messages(input));
  if ("bytes" in route) return bytesReply(exchange, route.bytes(input));
  if (!bindings?.join) throw invalid("upgrade", `Send Connection: Upgrade and Upgrade: ${TUNNEL_PROTOCOL}.`);
  bindings.join(await route.tunnel(input));
  return jsonResponse(undefined);
}
