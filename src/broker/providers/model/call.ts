import type { ModelSpec } from "../../../core/capabilities/model.ts";
import { isDeeperThan, type JsonObject, parseObject } from "../../../core/json.ts";
import { type ModelRoute, modelRoutes, type WireFormat } from "../../../core/model/routes.ts";
import type { HttpRequest } from "../../http/message.ts";
import { Refusal } from "../../refusal.ts";
import { readMessages } from "./anthropic.ts";
import { Demands } from "./demands.ts";
import { readGemini } from "./gemini.ts";
import { askForUsage, readChat, readEmbedding, readResponses } from "./openai.ts";
import { baseUrl, VENDORS } from "./vendors.ts";

/** Anthropic's own limit. */
const LARGEST_BODY = 32 * 1024 * 1024;
const DEEPEST = 200;
const MOST_VALUES = 2_000_000;
const READERS: Record<WireFormat, (body: JsonObject, demands: Demands) => void> = {
  messages: readMessages,
  chat: readChat,
  responses: readResponses,
  gemini: readGemini,
};

/** A request as it was judged. */
export interface ModelCall {
  route: ModelRoute;
  query: string;
  /** Written anew from what was judged. The parsed form can be twenty times as large, so it is not kept. */
  body?: Buffer;
  demands: Demands;
  /** The counts were asked for on the client's behalf, and it does not expect them. */
  hidesUsage: boolean;
}

/** Undefined for a request outside the base URL. */
export async function readCall(spec: ModelSpec, request: HttpRequest): Promise<ModelCall | undefined> {
  const base = new URL(baseUrl(spec)).pathname.replace(/\/$/, "");
  if (!request.path.startsWith(`${base}/`)) return undefined;
  if (request.isWebSocket) throw new Refusal("", "A model cannot be called over a WebSocket.", "Use HTTP.");
  const route = modelRoutes(request.method, request.path).find((one) => one.api === spec.api && one.base === base);
  if (!route) {
    throw new Refusal(
      "",
      "A model capability only generates, embeds, counts tokens and lists models. Files, batches, fine-tuning, administration and the rest of the API stay closed.",
    );
  }
  try {
    return await readRouted(route, request);
  } catch (error) {
    throw error instanceof Refusal ? error.of(route.operation) : error;
  }
}

async function readRouted(route: ModelRoute, request: HttpRequest): Promise<ModelCall> {
  const demands = new Demands();
  const call: ModelCall = { route, query: readQuery(route, request.query), demands, hidesUsage: false };
  if (route.model !== undefined) demands.model(route.model);
  if (route.operation === "models") return call;
  const body = readBody(route, await request.body.read(LARGEST_BODY), demands);
  call.hidesUsage = route.format === "chat" && route.operation === "generate" && askForUsage(body);
  const judged = Buffer.from(JSON.stringify(body));
  call.body = judged;
  const lower = (limit: number): void => {
    const again = new Demands();
    const lowered = readBody(route, judged, again);
    again.output?.lower(limit);
    call.body = Buffer.from(JSON.stringify(lowered));
  };
  demands.output = route.operation === "generate" && demands.output ? { ...demands.output, lower } : undefined;
  return call;
}

function readBody(route: ModelRoute, bytes: Buffer, demands: Demands): JsonObject {
  if (bytes.length > MOST_VALUES && countSeparators(bytes) > MOST_VALUES) {
    throw new Refusal("", `The body can have at most ${MOST_VALUES} commas and brackets.`);
  }
  const body = parseObject(bytes.toString().replace(/^\uFEFF/, ""));
  if (!body || isDeeperThan(DEEPEST, body)) {
    throw new Refusal("", `The body must be one JSON object, not compressed and at most ${DEEPEST} levels deep.`);
  }
  const isOpenAiEmbedding = route.api === "openai" && route.operation === "embed";
  (isOpenAiEmbedding ? readEmbedding : READERS[route.format])(body, demands);
  return body;
}

/** Each value in a JSON text follows one of these, so this bounds what parsing builds. */
function countSeparators(bytes: Buffer): number {
  let count = 0;
  for (const separator of Buffer.from(",[{")) {
    for (let at = bytes.indexOf(separator); at >= 0 && count <= MOST_VALUES; at = bytes.indexOf(separator, at + 1))
      count++;
  }
  return count;
}

function readQuery({ api }: ModelRoute, text: string): string {
  const query = new URLSearchParams(text);
  const known = VENDORS[api].query;
  if ([...query.keys()].some((name) => !known.includes(name) || query.getAll(name).length > 1)) {
    throw new Refusal("", `The query can have only these, each once: ${known.join(", ")}.`);
  }
  if (!/^(sse|json)$/.test(query.get("alt") ?? "json")) throw new Refusal("", "In the query, alt must be sse or json.");
  return query.toString();
}
