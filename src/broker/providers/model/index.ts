import type { ModelSpec } from "../../../core/capabilities/model.ts";
import { wildcardMatches } from "../../../core/glob.ts";
import { keepLogin } from "../../basic-login.ts";
import { endpointOf } from "../../endpoint.ts";
import { type HttpRequest, type HttpResponse, pickHeaders } from "../../http/message.ts";
import { arePatternsWithin, isAtMost, isSubset } from "../../narrowing.ts";
import type { Holding, HttpUse, Provider, ProviderContext, Service } from "../../provider.ts";
import { checkDemands } from "./bounds.ts";
import { Budgets } from "./budget.ts";
import { type ModelCall, readCall } from "./call.ts";
import { relay } from "./relay.ts";
import { authHeader, baseUrl, refusalResponse, VENDORS } from "./vendors.ts";

export const provider: Provider<ModelSpec> = {
  narrowing: {
    models: (models, parent) => arePatternsWithin(models, parent.models, wildcardMatches),
    max_tokens: (tokens, parent) => isAtMost(tokens, parent.max_tokens),
    server_tools: (tools, parent) => isSubset(tools, parent.server_tools ?? []),
    extra_fields: (fields, parent) => isSubset(fields, parent.extra_fields ?? []),
  },
  start,
};

async function start(spec: ModelSpec, context: ProviderContext): Promise<Service<ModelSpec>> {
  const vendor = VENDORS[spec.api];
  const url = baseUrl(spec);
  const endpoint = endpointOf(url);
  const upstream = context.reach(endpoint);
  const credential = context.credential(spec.credential);
  await credential.get();
  const budgets = new Budgets();

  const perform = async (request: HttpRequest, call: ModelCall, holding: Holding<ModelSpec>): Promise<HttpResponse> => {
    const charge = isMetered(call) ? await budgets.claim(holding, call) : undefined;
    const send = (signal: AbortSignal): Promise<HttpResponse> => {
      const { method, path } = request;
      const { body } = call;
      const headers = {
        ...pickHeaders(request.headers, vendor.headers),
        ...spec.headers,
        ...(body && { "content-type": "application/json" }),
      };
      return credential.attempt((secret) => {
        if (spec.auth === "basic") keepLogin(secret, context);
        const signed = { ...headers, ...authHeader(spec, secret) };
        return upstream.send({ method, path, query: call.query, headers: signed, body }, signal);
      }, true);
    };
    return relay({
      send,
      charge,
      format: call.route.format,
      hidesUsage: call.hidesUsage,
      signal: holding.signal,
      ending: holding.ending,
    });
  };

  const ownHeader = typeof spec.auth === "object" ? [spec.auth.header.toLowerCase()] : [];
  return {
    destinations: [{ host: endpoint.host, port: endpoint.port }],
    credentialFields: {
      headers: ["x-api-key", "x-goog-api-key", "api-key", ...ownHeader],
      query: ["key", "access_token"],
    },
    inside: (token) => ({
      env: { [spec.token_env ?? vendor.keyVariable]: token, ...(url !== vendor.url && { [vendor.urlVariable]: url }) },
    }),
    refuse: (request, decision) => refusalResponse(spec.api, request.isWebSocket, decision),
    async read(request: HttpRequest): Promise<HttpUse<ModelSpec> | undefined> {
      const call = await readCall(spec, request);
      if (!call) return undefined;
      const { models, serverTools } = call.demands;
      const tools = serverTools.size > 0 ? ` with ${[...serverTools].join(", ")}` : "";
      return {
        operation: call.route.operation,
        writes: false,
        target: [...models].join(", ") || "all models",
        detail: `${request.method} ${request.path}, ${call.body?.length ?? 0} bytes${tools}`,
        check: (grant, spent) =>
          checkDemands(call.demands, grant) ?? (isMetered(call) ? budgets.check(grant, spent) : undefined),
        perform: (holding) => perform(request, call, holding),
      };
    },
  };
}

function isMetered({ route }: ModelCall): boolean {
  return route.operation === "generate" || route.operation === "embed";
}
