import { Hono } from "hono";
import { withCauses } from "../core/log.ts";
import { SandboxError } from "../sdk/errors.ts";
import { type Bindings, type Caller, createApi, errorResponse, type FailureLog } from "./api/index.ts";
import type { Authenticator, Login } from "./auth/authenticator.ts";
import type { Settings } from "./config/settings.ts";
import { createConsole } from "./console.ts";
import { METRICS_TYPE } from "./metrics.ts";
import { scopedDriver } from "./tenant/scoped-driver.ts";
import type { Services, Tenant } from "./tenant/tenant.ts";

const ALIVE = ["/health", "/healthz"];
const READY = "/readyz";
export const PROBES = [...ALIVE, READY];
const UNCACHED = { "cache-control": "no-store" };

export interface AppParts extends Services {
  settings: Settings;
  tenants: Map<string, Tenant>;
  authenticator: Authenticator;
  isDraining(): boolean;
  /** It serves the calls that other replicas forward, which those have counted already. */
  isForPeers?: boolean;
}

/** Every route of `cordon serve`. Only the probes, /openapi.json and the console's files need no token. */
export function createApp(parts: AppParts): Hono<{ Bindings: Bindings }> {
  const { settings, tenants, authenticator, store, metrics, isForPeers = false } = parts;
  const log: FailureLog = (error, reference) => parts.log(`failure ${reference}: ${withCauses(error)}`);
  const tenantOfRequest = new WeakMap<Request, string>();
  const app = new Hono<{ Bindings: Bindings }>();
  let checking: Promise<boolean> | undefined;

  const tenantOf = ({ principal }: Login): Tenant => {
    const tenant = tenants.get(principal.tenant);
    if (tenant) return tenant;
    throw new SandboxError("unauthenticated", "The token's tenant is no longer served.", { field: "Authorization" });
  };
  const callerFor = async (request: Request, { incoming, outgoing }: Partial<Bindings>): Promise<Caller> => {
    const login = await authenticator.login(request.headers.get("authorization"));
    const tenant = tenantOf(login);
    tenantOfRequest.set(request, tenant.settings.name);
    // A tunnel has no response, and lasts as long as its connection.
    const exchange = outgoing ?? incoming?.socket;
    if (!exchange || incoming?.socket.destroyed) throw new SandboxError("invalid", "The client left.");
    const endRequest = isForPeers ? undefined : tenant.beginRequest();
    const endWatch = authenticator.watch(login, () => incoming?.socket.destroy());
    whenOver(exchange, incoming?.socket ?? exchange, () => [endRequest?.(), endWatch()]);
    return {
      ...login.principal,
      driver: scopedDriver(tenant, login.principal, { token: login.token, isForwarded: isForPeers }),
    };
  };

  app.on("GET", ALIVE, (context) => context.json({ status: "ok" }, 200, UNCACHED));
  app.get(READY, async (context) => {
    // Anyone can ask, so all who do at once share one query.
    checking ??= store
      .check()
      .then(
        () => true,
        () => false,
      )
      .finally(() => {
        checking = undefined;
      });
    const status = parts.isDraining() ? "draining" : (await checking) ? "ok" : "no store";
    return context.json({ status }, status === "ok" ? 200 : 503, UNCACHED);
  });
  app.get("/metrics", async (context) => {
    const login = await authenticator.login(context.req.raw.headers.get("authorization"));
    const { roles } = login.principal;
    if (!roles.includes("metrics") && !roles.includes("audit"))
      throw new SandboxError("denied", "This needs the role metrics or audit.", { field: "Authorization" });
    for (const tenant of tenants.values()) tenant.noteGauges();
    parts.replica?.noteCounts(metrics);
    metrics.set("process_resident_memory_bytes", {}, process.memoryUsage.rss());
    const text = metrics.text(roles.includes("metrics") ? undefined : tenantOf(login).settings.name);
    return context.body(text, 200, { ...UNCACHED, "content-type": METRICS_TYPE });
  });
  app.use("/v1/*", async (context, next) => {
    await next();
    const [tenant, { status }] = [tenantOfRequest.get(context.req.raw), context.res];
    if (!isForPeers) metrics.add("cordon_requests_total", { ...(tenant && { tenant }), status: String(status) });
    if (status === 429 || status === 503) context.res.headers.set("retry-after", "1");
  });
  app.route("/", createApi({ callerFor, log, limits: settings.bodyLimits }));
  app.route("/", createConsole());
  app.notFound(() => errorResponse(new SandboxError("not_found", "There is no such route.")));
  app.onError((error) => errorResponse(error, log));
  return app;
}

/** A response that waits behind another on its connection is never closed itself. */
function whenOver(exchange: NodeJS.EventEmitter, connection: NodeJS.EventEmitter, act: () => unknown): void {
  const sources = new Set([exchange, connection]);
  const over = (): void => {
    for (const source of sources) source.off("close", over);
    if (sources.size > 0) act();
    sources.clear();
  };
  for (const source of sources) source.once("close", over);
}
