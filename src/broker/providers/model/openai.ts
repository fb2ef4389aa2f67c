import { isObject, type JsonObject } from "../../../core/json.ts";
import { Refusal } from "../../refusal.ts";
import { words } from "../words.ts";
import { answersAt, countAt, type Demands, flagAt, isGiven, objectAt, objectsAt } from "./demands.ts";

const COMMON_FIELDS = `
  model tools tool_choice parallel_tool_calls stream stream_options temperature top_p top_logprobs metadata moderation store
  user safety_identifier service_tier prompt_cache_key prompt_cache_options prompt_cache_retention`;
const CHAT_FIELDS = words(`${COMMON_FIELDS}
  messages functions function_call max_tokens max_completion_tokens n stop seed frequency_penalty presence_penalty
  logit_bias logprobs modalities audio prediction reasoning_effort response_format verbosity`);
const RESPONSES_FIELDS = words(`${COMMON_FIELDS}
  input instructions include max_output_tokens max_tool_calls reasoning text truncation previous_response_id
  context_management personality client_metadata background`);
const EMBEDDING_FIELDS = words("model input dimensions encoding_format user");

/** The client runs these itself, or they only search the request's own tools. */
const CLIENT_TOOLS = words("function custom local_shell apply_patch computer computer_use_preview tool_search");
const PLAIN_ITEMS = words(`
  reasoning compaction compaction_trigger function_call custom_tool_call computer_call local_shell_call
  local_shell_call_output shell_call_output apply_patch_call apply_patch_call_output tool_search_call`);
const PLAIN_PARTS = words("text refusal input_text output_text");
const GROUPS = {
  web_search: /^web_search(_preview)?(_\d{4}_\d\d_\d\d|_call)?$/,
  mcp: /^mcp(_call|_list_tools|_approval_request|_approval_response)?$/,
  code_execution: /^(code_interpreter(_call)?|shell(_call)?|programmatic_tool_calling|program(_output)?)$/,
  stored: /^file_search(_call)?$/,
  image_generation: /^image_generation(_call)?$/,
};
/** These search the web with no tool in the request. */
const SEARCHING_MODEL = /\bsearch|deep-research|:online/i;

export function readChat(body: JsonObject, demands: Demands): void {
  readCommon(body, demands);
  demands.fields(body, CHAT_FIELDS, { web_search_options: "web_search" });
  for (const message of objectsAt(body.messages, "messages")) {
    readParts(message.content, demands);
    if (isGiven(message.audio)) demands.hasUnsizedInput = true;
  }
  const limits = ["max_tokens", "max_completion_tokens"].filter((key) => isGiven(body[key]));
  demands.output = {
    asked: limits.length > 0 ? Math.max(...limits.map((key) => countAt(body[key], key) ?? 0)) : undefined,
    answers: answersAt(body.n, "n"),
    least: 1,
    lower(limit: number): void {
      for (const key of limits.length > 0 ? limits : ["max_completion_tokens"]) body[key] = limit;
    },
  };
}

/** A chat stream has counts only on request. Returns whether that request had to be added. */
export function askForUsage(body: JsonObject): boolean {
  if (!flagAt(body.stream, "stream")) return false;
  const options = objectAt(body.stream_options ?? {}, "stream_options");
  body.stream_options = { ...options, include_usage: true };
  return options.include_usage !== true;
}

export function readResponses(body: JsonObject, demands: Demands): void {
  readCommon(body, demands);
  // A stored prompt can bring tools of its own.
  demands.fields(body, RESPONSES_FIELDS, { prompt: "stored", conversation: "stored" });
  if (flagAt(body.background, "background")) {
    throw new Refusal("", "A background response goes on where its tokens cannot be counted.", "Stream it instead.");
  }
  if (isGiven(body.previous_response_id)) demands.hasUnsizedInput = true;
  for (const key of ["instructions", "input"]) for (const item of objectsAt(body[key], key)) readItem(item, demands);
  demands.output = {
    asked: countAt(body.max_output_tokens, "max_output_tokens"),
    answers: 1,
    least: 16,
    lower(limit: number): void {
      body.max_output_tokens = limit;
    },
  };
}

export function readEmbedding(body: JsonObject, demands: Demands): void {
  demands.model(body.model);
  demands.fields(body, EMBEDDING_FIELDS);
  if (![body.input].flat(2).every((item) => typeof item === "string" || typeof item === "number")) {
    demands.serverTool("url_sources");
  }
}

function readCommon(body: JsonObject, demands: Demands): void {
  demands.model(body.model);
  if (SEARCHING_MODEL.test(String(body.model))) demands.serverTool("web_search");
  readTools(body.tools, demands);
  if (!isObject(body.tool_choice)) return;
  const choice = objectAt(body.tool_choice, "tool_choice");
  readTools(choice.type === "allowed_tools" ? choice.tools : choice.type === "shell" ? [] : [choice], demands);
}

function readTools(tools: unknown, demands: Demands): void {
  for (const tool of objectsAt(tools, "tools")) {
    if (tool.type === "namespace") readTools(tool.tools, demands);
    else if (!isOneOf(CLIENT_TOOLS, tool.type) && !(tool.type === "shell" && isLocal(tool))) {
      demands.serverType(tool.type, GROUPS);
    }
  }
}

function isLocal({ environment }: JsonObject): boolean {
  return isGiven(environment) && objectAt(environment, "environment").type === "local";
}

function readItem(item: JsonObject, demands: Demands): void {
  const type = item.type ?? ("role" in item ? "message" : "item_reference");
  if (type === "message") readParts(item.content, demands);
  else if (type === "item_reference") demands.hasUnsizedInput = true;
  else if (type === "function_call_output" || type === "custom_tool_call_output") readParts(item.output, demands);
  else if (type === "computer_call_output") readParts([item.output], demands);
  else if (type === "additional_tools" || type === "tool_search_output") readTools(item.tools, demands);
  else if (type === "shell_call" && (!isGiven(item.environment) || isLocal(item))) return;
  else if (!isOneOf(PLAIN_ITEMS, type)) demands.serverType(type, GROUPS);
}

function readParts(content: unknown, demands: Demands): void {
  for (const part of objectsAt(content, "content")) {
    const { type } = part;
    if (type === "image_url") demands.source(isObject(part[type]) ? objectAt(part[type], type).url : part[type]);
    else if (type === "file") readMedia(objectAt(part.file, type), demands);
    else if (type === "input_audio") readMedia(objectAt(part.input_audio, type), demands);
    else if (type === "input_image" || type === "input_file" || type === "computer_screenshot")
      readMedia(part, demands);
    else if (!isOneOf(PLAIN_PARTS, type)) demands.serverType(type, GROUPS);
  }
}

function readMedia(media: JsonObject, demands: Demands): void {
  for (const url of [media.image_url, media.file_url]) demands.source(url);
  // Gateways take a URL in place of the bytes. Base64 has no colon.
  for (const data of [media.file_data, media.data])
    if (typeof data !== "string" || data.includes(":")) demands.source(data);
  if (isGiven(media.file_id)) demands.serverTool("stored");
}

function isOneOf(known: ReadonlySet<string>, type: unknown): boolean {
  return typeof type === "string" && known.has(type);
}
