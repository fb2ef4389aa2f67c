import type { KubernetesSpec } from "../../../core/capabilities/kubernetes.ts";
import { parseJson } from "../../../core/json.ts";
import { type HttpRequest, type HttpResponse, jsonResponse } from "../../http/message.ts";
import type { Holding, HttpUse } from "../../provider.ts";
import { Refusal } from "../../refusal.ts";
import { readObject } from "./answer.ts";
import { checkBounds, verbsOf } from "./bounds.ts";
import { type Change, changeOfJsonPatch, changeOfMerge, changeOfScale, mergePatchOf } from "./change.ts";
import type { Cluster } from "./cluster.ts";
import { outline } from "./outline.ts";
import { parseQuery, pathOf, type Route, targetOf } from "./route.ts";

const MOST_BODY_BYTES = 65_536;
const MERGE_PATCH = "application/merge-patch+json";

export async function writeUse(request: HttpRequest, route: Route, cluster: Cluster): Promise<HttpUse<KubernetesSpec>> {
  const change = await readChange(request, route);
  const parameters = parseQuery(
    request.query,
    ["dryRun", "fieldManager", "timeout"],
    ["fieldValidation", "force", "pretty"],
  );
  const patch = JSON.stringify(mergePatchOf(change));
  const headers = { accept: "application/json", "content-type": MERGE_PATCH };
  const sent = { method: "PATCH", path: pathOf(route), query: `${parameters}`, headers, body: Buffer.from(patch) };
  return {
    operation: change.verb,
    writes: true,
    target: targetOf(route) + (change.verb === "scale" ? ` replicas=${change.replicas}` : ""),
    detail: patch,
    check: (spec) => checkBounds(spec, route, [change.verb]) ?? checkReplicas(spec, change),
    async perform({ chain, signal }: Holding<KubernetesSpec>): Promise<HttpResponse> {
      const response = await cluster(sent, signal);
      if (response.status >= 300 || chain.every(({ spec }) => verbsOf(spec).includes("get"))) return response;
      return jsonResponse(response.status, outline(await readObject(response)));
    },
  };
}

function checkReplicas({ max_replicas: most }: KubernetesSpec, change: Change): Refusal | undefined {
  if (change.verb !== "scale" || change.replicas <= (most ?? Infinity)) return undefined;
  return new Refusal("max_replicas", `The grant scales to ${most} replicas at most, not ${change.replicas}.`);
}

async function readChange({ method, headers, body }: HttpRequest, route: Route): Promise<Change> {
  const isScale = route.subresource === "scale";
  const isDeployment = route.resource === "deployments" && route.name !== undefined && route.subresource !== "status";
  if (!isDeployment || !(method === "PATCH" || (method === "PUT" && isScale))) {
    throw new Refusal("", `No grant can ${method} ${targetOf(route)}: the only writes are a restart and a scale.`);
  }
  const text = (await body.read(MOST_BODY_BYTES)).toString();
  const type = headers["content-type"]?.split(";")[0]?.trim().toLowerCase() ?? "application/json";
  switch (`${method} ${type}`) {
    case "PUT application/json":
      return changeOfScale(parsed(parseJson(text)), route);
    case `PATCH ${MERGE_PATCH}`:
    case "PATCH application/strategic-merge-patch+json":
      return changeOfMerge(parsed(parseJson(text)), route);
    case "PATCH application/json-patch+json":
      return changeOfJsonPatch(parsed(parseJson(text)), route);
    case "PATCH application/apply-patch+yaml":
      return changeOfMerge(parsed(parseJson(text) ?? (await import("./yaml.ts")).parseYaml(text, 0)), route);
    default:
      throw new Refusal("", `A ${method} with a body of type ${type.slice(0, 80)} is not understood. Send JSON.`);
  }
}

function parsed(value: unknown): unknown {
  if (value === undefined) throw new Refusal("", "The request's body cannot be parsed.");
  return value;
}
