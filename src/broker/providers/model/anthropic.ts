import { isObject, type JsonObject } from "../../../core/json.ts";
import { words } from "../words.ts";
import { countAt, type Demands, isGiven, objectAt, objectsAt } from "./demands.ts";

const FIELDS = words(`
  model messages system tools tool_choice max_tokens stream stop_sequences temperature top_k top_p thinking metadata
  service_tier speed inference_geo cache_control output_config output_format context_management compaction diagnostics
  server_timeout_minutes`);
const NEEDS = { mcp_servers: "mcp", container: "code_execution", thread: "stored" };
/** The client runs these itself, or they only search the request's own tools. */
const CLIENT_TOOL =
  /^(custom|(bash|text_editor|memory|wait|computer|computer_toolset|browser_toolset)_\d{8}|tool_search_tool_(regex|bm25)(_\d{8})?)$/;
const GROUPS = {
  web_search: /^web_search_(\d{8}|tool_result)$/,
  web_fetch: /^web_fetch_(\d{8}|tool_result)$/,
  mcp: /^mcp_(toolset|tool_use|tool_result|tool_listing|tool_reference|toolset_reference)$/,
  code_execution: /^(code_execution_\d{8}|(\w+_)?code_execution_tool_result|container_upload)$/,
};
const PLAIN_BLOCKS = words(`
  text thinking redacted_thinking tool_use server_tool_use tool_reference tool_removal tool_search_tool_result compaction
  browser_state`);
const LEAST_THINKING = 1024;

export function readMessages(body: JsonObject, demands: Demands): void {
  demands.model(body.model);
  demands.fields(body, FIELDS, NEEDS);
  for (const tool of objectsAt(body.tools, "tools")) readTool(tool, demands);
  readBlocks(body.system, demands);
  for (const message of objectsAt(body.messages, "messages")) readBlocks(message.content, demands);

  const thinking = isObject(body.thinking) ? body.thinking : {};
  const thinkingBudget = countAt(thinking.budget_tokens, "budget_tokens");
  demands.output = {
    asked: countAt(body.max_tokens, "max_tokens", 0),
    answers: 1,
    least: thinkingBudget ? LEAST_THINKING + 1 : 1,
    lower(limit: number): void {
      body.max_tokens = limit;
      if (thinkingBudget) thinking.budget_tokens = Math.min(thinkingBudget, limit - 1);
    },
  };
}

function readTool({ type }: JsonObject, demands: Demands): void {
  if (isGiven(type) && !(typeof type === "string" && CLIENT_TOOL.test(type))) demands.serverType(type, GROUPS);
}

function readBlocks(content: unknown, demands: Demands): void {
  for (const block of objectsAt(content, "content")) {
    const { type } = block;
    if (type === "tool_result" || type === "search_result") readBlocks(block.content, demands);
    else if (type === "image" || type === "document") readSource(objectAt(block.source, "source"), demands);
    else if (type === "tool_addition") {
      const tool = objectAt(block.tool, "tool");
      if (tool.type === "tool_definition") readTool(objectAt(tool.definition, "definition"), demands);
      else if (tool.type !== "tool_reference") demands.serverType(tool.type, GROUPS);
    } else if (typeof type !== "string" || !PLAIN_BLOCKS.has(type)) demands.serverType(type, GROUPS);
  }
}

function readSource({ type, content }: JsonObject, demands: Demands): void {
  if (type === "content") readBlocks(content, demands);
  else if (type === "base64") demands.hasUnsizedInput = true;
  else if (type !== "text") demands.serverType(type, { url_sources: /^url$/, stored: /^file$/ });
}
