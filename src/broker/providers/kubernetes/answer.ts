import type { Decision } from "../../../core/decision.ts";
import { type JsonObject, parseObject } from "../../../core/json.ts";
import { deniedText, type HttpResponse, jsonResponse, readResponse } from "../../http/message.ts";

const MOST_RESPONSE_BYTES = 64 << 20;

export function statusResponse(decision: Decision): HttpResponse {
  return jsonResponse(403, {
    apiVersion: "v1",
    kind: "Status",
    metadata: {},
    status: "Failure",
    message: deniedText(decision),
    reason: "Forbidden",
    details: { causes: [{ reason: "DeniedByCordon", field: decision.rule, message: decision.reason }] },
    code: 403,
  });
}

export async function readObject(response: HttpResponse): Promise<JsonObject> {
  const object = parseObject((await readResponse(response, MOST_RESPONSE_BYTES)).toString());
  if (object) return object;
  throw new Error("its response is not a JSON object");
}
