import { isObject, type JsonObject } from "../../../core/json.ts";
import { words } from "../words.ts";
import { answersAt, countAt, type Demands, isGiven, malformed } from "./demands.ts";

const FIELDS = words(`
  model contents systemInstruction tools toolConfig safetySettings generationConfig labels serviceTier store
  generateContentRequest requests content taskType title outputDimensionality embedContentConfig`);
const CLIENT_TOOLS = words("functionDeclarations computerUse");
const PLAIN_PARTS = words(`
  text thought thoughtSignature functionCall partMetadata videoMetadata mediaResolution mediaProcessing speechMetadata
  audioTranscription toolCall toolResponse`);
const GROUPS = {
  web_search: /^(googleSearch|googleSearchRetrieval|enterpriseWebSearch)$/,
  web_fetch: /^urlContext$/,
  mcp: /^mcpServers$/,
  code_execution: /^(codeExecution|executableCode|codeExecutionResult)$/,
  stored: /^fileSearch$/,
};
const UPLOADED_FILE = /^(https:\/\/generativelanguage\.googleapis\.com\/v1\w*\/)?files\/[\w-]+$/;

export function readGemini(body: JsonObject, demands: Demands): void {
  const request = readRequest(body, demands);
  const config = camelCased(request.generationConfig ?? {}, "generationConfig");
  demands.output = {
    asked: countAt(config.maxOutputTokens, "maxOutputTokens"),
    answers: answersAt(config.candidateCount, "candidateCount"),
    least: 1,
    lower(limit: number): void {
      for (const key of Object.keys(body)) if (camelCase(key) === "generationConfig") delete body[key];
      body.generationConfig = { ...config, maxOutputTokens: limit };
    },
  };
}

/** Counting and embedding wrap requests in a request. */
function readRequest(value: unknown, demands: Demands): JsonObject {
  const request = camelCased(value, "a request");
  // A cache can bring tools of its own.
  demands.fields(request, FIELDS, { cachedContent: "stored" });
  const { model } = request;
  if (isGiven(model)) demands.model(typeof model === "string" ? model.replace(/^models\//, "") : model);
  for (const inner of itemsOf(request.requests, request.generateContentRequest)) readRequest(inner, demands);
  for (const tool of itemsOf(request.tools)) {
    for (const key of Object.keys(camelCased(tool, "a tool")))
      if (!CLIENT_TOOLS.has(key)) demands.serverType(key, GROUPS);
  }
  for (const content of itemsOf(request.contents, request.systemInstruction, request.content)) {
    readParts(camelCased(content, "a content").parts, demands);
  }
  return request;
}

function readParts(parts: unknown, demands: Demands): void {
  for (const [key, value] of itemsOf(parts).flatMap((part) => Object.entries(camelCased(part, "a part")))) {
    if (key === "functionResponse") readParts(camelCased(value, key).parts, demands);
    else if (key === "inlineData") demands.hasUnsizedInput = true;
    else if (key === "fileData") {
      const { fileUri } = camelCased(value, key);
      demands.serverTool(typeof fileUri === "string" && UPLOADED_FILE.test(fileUri) ? "stored" : "url_sources");
    } else if (!PLAIN_PARTS.has(key)) demands.serverType(key, GROUPS);
  }
}

/** Google's servers take one item in place of a list. */
function itemsOf(...values: unknown[]): unknown[] {
  return values.flat().filter(isGiven);
}

/** They also take each key in two spellings. A null is the same as nothing. */
function camelCased(value: unknown, place: string): JsonObject {
  if (!isObject(value)) throw malformed(place, "an object");
  const entries = Object.entries(value).map(([key, item]): [string, unknown] => [camelCase(key), item]);
  if (
    new Set(entries.map(([key]) => key)).size < entries.length ||
    !entries.every(([key]) => /^[a-z][A-Za-z\d]*$/.test(key))
  ) {
    throw malformed(place, "an object with each key once, in camel or snake case");
  }
  return Object.fromEntries(entries.filter(([, item]) => item !== null));
}

function camelCase(key: string): string {
  return key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}
