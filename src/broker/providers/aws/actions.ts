import type { AwsSpec } from "../../../core/capabilities/aws.ts";
import { mintsCredentials } from "../../../core/capabilities/aws-minting.ts";
import { isPlainRead } from "../../../core/capabilities/aws-reads.ts";
import { parseObject } from "../../../core/json.ts";
import { listed } from "../../../core/text.ts";
import { type HttpRequest, pickHeaders } from "../../http/message.ts";
import type { HttpUse } from "../../provider.ts";
import { Refusal } from "../../refusal.ts";
import type { AwsRequest, Client } from "./client.ts";
import { canonicalQuery, parseParameters, uniqueParameters, withoutPresigning } from "./query.ts";

interface Call {
  action: string;
  /** What is sent on. */
  body: string;
  headers: AwsRequest["headers"];
}

export const MOST_CALL_BYTES = 16 << 20;
const FORM = "application/x-www-form-urlencoded";
const ACTION = /^[A-Za-z][A-Za-z0-9]{0,127}$/;
/** A few services have a dotted prefix. With any other second dot, servers differ on which part is the action. */
const TARGET = /^(?:com\.amazonaws\.(?:[a-z\d]+\.)+)?\w+\.(\w+)$/;

export function isForm({ headers }: HttpRequest): boolean {
  return headers["content-type"]?.toLowerCase().startsWith(FORM) ?? false;
}

/** A call in the JSON or the query protocol. */
export async function actionUse(request: HttpRequest, service: string, client: Client): Promise<HttpUse<AwsSpec>> {
  if (request.path !== "/") {
    throw new Refusal(
      "actions",
      "This request is in neither the JSON nor the query protocol, so it names no action.",
      "Grant a REST service by routes.",
    );
  }
  if ("content-encoding" in request.headers) throw new Refusal("", "A compressed request is not read.");
  const { action, body, headers } = await ("x-amz-target" in request.headers ? jsonCall : queryCall)(request);
  if (!ACTION.test(action)) throw new Refusal("actions", "The request names no action.");
  if (mintsCredentials(service, action)) {
    throw new Refusal("", `${service}:${action} would hand the sandbox a credential.`).of(action);
  }
  const sent = { method: "POST", path: "/", parameters: [], headers, payload: { body: Buffer.from(body) } };
  return {
    operation: action,
    writes: !isPlainRead(action),
    target: `${service}:${action}`,
    detail: body,
    check: ({ actions = [] }) =>
      actions.includes(action)
        ? undefined
        : new Refusal("actions", `The grant is for ${listed(actions, 10)} of ${service}, not ${action}.`),
    perform: ({ signal }) => client(sent, signal),
  };
}

async function jsonCall({ method, query, headers, body }: HttpRequest): Promise<Call> {
  const action = TARGET.exec(headers["x-amz-target"] ?? "")?.[1] ?? "";
  const text = (await body.read(MOST_CALL_BYTES)).toString() || "{}";
  const isJson =
    /^application\/x-amz-json-1\.[01]$/.test(headers["content-type"] ?? "") && parseObject(text) !== undefined;
  if (method !== "POST" || query !== "" || !isJson) {
    throw new Refusal(
      "",
      "A request with X-Amz-Target must POST a JSON object as application/x-amz-json, with no query.",
    );
  }
  // The same JSON, in which a server that expects a form can find no second field, and so no Action.
  const unambiguous = text.replaceAll("&", "\\u0026").replaceAll(";", "\\u003b");
  return {
    action,
    body: unambiguous,
    headers: pickHeaders(headers, ["content-type", "x-amz-target", "x-amzn-query-mode"]),
  };
}

async function queryCall(request: HttpRequest): Promise<Call> {
  const hasForm = request.method === "POST" && isForm(request);
  if (!hasForm && request.method !== "GET") throw new Refusal("actions", "The request names no action.");
  const form = hasForm ? (await request.body.read(MOST_CALL_BYTES)).toString() : "";
  const parameters = [...withoutPresigning(parseParameters(request.query)), ...parseParameters(form)];
  // Some services take Operation in place of Action.
  const odd = parameters.find(([name]) => !/^[\w.:-]+$/.test(name) || /^(operation|x-amz-.*)$/i.test(name));
  if (odd) throw new Refusal("", `The parameter ${odd[0].slice(0, 60)} is not allowed.`);
  return {
    action: uniqueParameters(parameters).get("Action") ?? "",
    body: canonicalQuery(parameters),
    headers: { "content-type": `${FORM}; charset=utf-8` },
  };
}
