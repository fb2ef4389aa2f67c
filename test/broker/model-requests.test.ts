import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import fc from "fast-check";
import { expect, test } from "vitest";
import { provider } from "../../src/broker/providers/model/index.ts";
import { Refusal } from "../../src/broker/refusal.ts";
import { wildcardMatches } from "../../src/core/glob.ts";
import { APIS, modelService, PATHS } from "./model-support.ts";

const URL = "https://example.com/a";
const said = (...content: object[]) => ({ messages: [{ role: "user", content }] });
const parts = (...list: object[]) => ({ contents: [{ parts: list }] });
const urlImage = { type: "image", source: { type: "url", url: URL } };

test.each<[string, object, string]>([
  ["messages", { tools: [{ type: "web_search_20250305", name: "web_search" }] }, "web_search"],
  ["messages", { tools: [{ type: "web_fetch_20260318" }] }, "web_fetch"],
  ["messages", { tools: [{ type: "code_execution_20250825" }] }, "code_execution"],
  ["messages", { container: "container_1" }, "code_execution"],
  ["messages", { mcp_servers: [{ type: "url", url: URL }] }, "mcp"],
  ["messages", { tools: [{ type: "novelty_20990101" }] }, "novelty_20990101"],
  ["messages", said(urlImage), "url_sources"],
  [
    "messages",
    said({ type: "tool_result", content: [{ type: "document", source: { type: "content", content: [urlImage] } }] }),
    "url_sources",
  ],
  ["messages", said({ type: "document", source: { type: "file", file_id: "file_1" } }), "stored"],
  [
    "messages",
    said({ type: "tool_addition", tool: { type: "tool_definition", definition: { type: "web_fetch_20250910" } } }),
    "web_fetch",
  ],
  ["chat", { web_search_options: {} }, "web_search"],
  ["chat", { model: "gpt-4o-search-preview" }, "web_search"],
  ["chat", said({ type: "image_url", image_url: { url: URL } }), "url_sources"],
  ["chat", said({ type: "file", file: { file_data: URL } }), "url_sources"],
  ["chat", said({ type: "video_url", video_url: { url: URL } }), "video_url"],
  ["responses", { tools: [{ type: "web_search_preview" }] }, "web_search"],
  ["responses", { tool_choice: { type: "web_search_preview" } }, "web_search"],
  ["responses", { tools: [{ type: "namespace", tools: [{ type: "mcp", server_url: URL }] }] }, "mcp"],
  ["responses", { input: [{ type: "additional_tools", tools: [{ type: "code_interpreter" }] }] }, "code_execution"],
  ["responses", { tools: [{ type: "shell", environment: { type: "container_auto" } }] }, "code_execution"],
  ["responses", { input: [{ role: "user", content: [{ type: "input_file", file_url: URL }] }] }, "url_sources"],
  [
    "responses",
    { input: [{ type: "function_call_output", output: [{ type: "input_image", image_url: URL }] }] },
    "url_sources",
  ],
  ["responses", { prompt: { id: "pmpt_1" } }, "stored"],
  ["gemini", { tools: [{ functionDeclarations: [], googleSearch: {} }] }, "web_search"],
  ["gemini", { tools: { url_context: {} } }, "web_fetch"],
  ["gemini", { tools: [{ googleMaps: {} }] }, "googleMaps"],
  ["gemini", parts({ functionResponse: { parts: [{ fileData: { fileUri: URL } }] } }), "url_sources"],
  ["gemini", { system_instruction: { parts: { file_data: { file_uri: URL } } } }, "url_sources"],
  ["gemini", { cached_content: "cachedContents/1" }, "stored"],
])("a %s request with %j needs %s", async (format, fields, tool) => {
  const body = { model: "m", ...fields };
  const closed = await modelService({ api: APIS[format] });
  expect(await closed.outcome(PATHS[format], body)).toMatch(`server_tools: This request needs ${tool},`);
  expect(closed.server.requests).toEqual([]);
  const open = await modelService({ api: APIS[format], server_tools: [tool] });
  expect(await open.outcome(PATHS[format], body)).toBe("ok");
});

test.each<[string, object]>([
  [
    "messages",
    { tools: [{ name: "web_search", input_schema: { type: "url" } }, { type: "bash_20250124" }], mcp_servers: [] },
  ],
  [
    "messages",
    said({ type: "tool_use", input: urlImage }, { type: "image", source: { type: "base64", data: "AA==" } }),
  ],
  [
    "chat",
    {
      model: "nousresearch/m",
      tools: [{ type: "function" }],
      ...said({ type: "image_url", image_url: { url: "data:,a" } }),
    },
  ],
  [
    "responses",
    { tools: [{ type: "custom" }, { type: "shell", environment: { type: "local" } }], input: URL, background: false },
  ],
  [
    "gemini",
    { tools: [{ function_declarations: [] }], ...parts({ text: URL }, { functionCall: { args: { fileData: URL } } }) },
  ],
])("a %s request with only the client's tools and data passes as it is: %j", async (format, fields) => {
  const { outcome, server } = await modelService({ api: APIS[format] });
  expect(await outcome(PATHS[format], { model: "m", ...fields })).toBe("ok");
  expect(server.requests[0].body).toEqual({ model: "m", ...fields });
});

test.each([
  [
    "anthropic",
    ["/v1/messages/count_tokens?beta=true", "GET /v1/models", "GET /v1/models/m"],
    [
      "/v1/messages/batches",
      "/v1/files",
      "GET /v1/organizations/users",
      "/v1/complete",
      "/v1/chat/completions",
      "/v1/files/v1/messages",
      "/v1/messages?other=1",
    ],
  ],
  [
    "openai",
    ["/v1/embeddings", "/v1/responses/input_tokens", "GET /v1/models"],
    [
      "/v1/batches",
      "/v1/files",
      "/v1/fine_tuning/jobs",
      "DELETE /v1/models/m",
      "GET /v1/responses/resp_1",
      "GET /v1/chat/completions",
      "/v1/%72esponses",
      "/v1/realtime/client_secrets",
    ],
  ],
  [
    "gemini",
    ["/v1beta/models/m:countTokens", "/v1/models/m:batchEmbedContents", "GET /v1beta/models?pageSize=5"],
    [
      "/upload/v1beta/files",
      "/v1beta/models/m:batchGenerateContent",
      "/v1beta/cachedContents",
      "/v1beta/tunedModels",
      `${PATHS.gemini}?fields=candidates`,
      `${PATHS.gemini}?alt=proto`,
    ],
  ],
])("%s serves %j, and none of %j", async (api, served, refused) => {
  const { outcome, server } = await modelService({ api });
  const body = api === "openai" ? { model: "m", input: "a" } : { model: "m" };
  for (const line of refused) expect(await outcome(line, body), line).toMatch(/^: /);
  expect(server.requests).toEqual([]);
  for (const line of served) expect(await outcome(line, body), line).toBe("ok");
});

test.each<[string, unknown, RegExp]>([
  ["responses", { model: "m", background: true }, /background/],
  ["responses", { model: "m", background: "true" }, /true or false/],
  ["chat", { model: "m", stream: 1 }, /true or false/],
  ["chat", { model: "m", max_tokens: -1 }, /whole number/],
  ["chat", { model: "m", n: 1000 }, /at most 128/],
  ["chat", { model: "m", tools: [{ type: "function", Type: "web_search" }] }, /lower case/],
  ["messages", { model: ["m"] }, /model's name/],
  ["messages", "[]", /one JSON object/],
  ["messages", `{"model":"m","metadata":${"[".repeat(100_000)}${"]".repeat(100_000)}}`, /levels deep/],
  ["messages", " ".repeat(33 * 2 ** 20), /larger than/],
  ["gemini", { generationConfig: { maxOutputTokens: 1, max_output_tokens: 99 } }, /each key once/],
])("a %s request that is ambiguous, too large or uncountable is refused (%#)", async (format, body, reason) => {
  const { outcome, server } = await modelService({ api: APIS[format], extra_fields: ["background"] });
  expect(await outcome(PATHS[format], body)).toMatch(reason);
  expect(server.requests).toEqual([]);
});

test("a field that is not known needs extra_fields", async () => {
  const { outcome } = await modelService({ api: "openai", extra_fields: ["top_k"] });
  expect(await outcome(PATHS.chat, { model: "m", top_k: 1 })).toBe("ok");
  expect(await outcome(PATHS.chat, { model: "m", Model: "other" })).toMatch(/^extra_fields: .* Model/);
});

test("models are bounded in the body and in the path, and the server gets the one that was judged", async () => {
  const { outcome, server } = await modelService({ api: "anthropic", models: ["small-*"] });
  expect(await outcome(PATHS.messages, { model: "large-1" })).toMatch(/^models: The model large-1/);
  expect(await outcome(PATHS.messages, '{"model":"large-1","model":"small-1"}')).toBe("ok");
  expect(server.requests.map(({ text }) => text)).toEqual(['{"model":"small-1"}']);
  const gemini = await modelService({ api: "gemini", models: ["m"] });
  expect(await gemini.outcome("/v1beta/models/large:generateContent", {})).toMatch(/^models/);
  expect(
    await gemini.outcome("/v1beta/models/m:batchEmbedContents", { requests: [{ model: "models/large" }] }),
  ).toMatch(/^models/);
});

test("the key goes in the header that auth names, and headers that choose an account are dropped", async () => {
  const { text, server } = await modelService({ api: "anthropic", auth: "bearer" });
  const headers = {
    "anthropic-version": "2023-06-01",
    "anthropic-workspace-id": "other",
    "x-http-method-override": "DELETE",
  };
  await text(PATHS.messages, { model: "m" }, { headers });
  const sent = server.requests[0].headers;
  expect(sent).toMatchObject({ authorization: "Bearer canary", "anthropic-version": "2023-06-01" });
  expect(Object.keys(sent).filter((name) => /^x-|workspace/.test(name))).toEqual([]);
});

test("inside, the base URL is set only where it is not the vendor's", async () => {
  const env = async (keys: object) => (await modelService(keys)).service.inside?.("token", false).env;
  expect(await env({ api: "anthropic", url: undefined })).toEqual({ ANTHROPIC_API_KEY: "token" });
  expect(await env({ api: "openai", url: "https://api.openai.com/", token_env: "CODEX_API_KEY" })).toEqual({
    CODEX_API_KEY: "token",
  });
  expect(await env({ api: "gemini", url: "https://g.test/a/" })).toEqual({
    GEMINI_API_KEY: "token",
    GOOGLE_GEMINI_BASE_URL: "https://g.test/a",
  });
});

test("any body is refused or described, and neither repeats its text", async () => {
  const keys =
    "messages input content contents parts tools tool_choice source type tool output file image_url fileData requests".split(
      " ",
    );
  const types = "image tool_result tool_addition namespace function_call_output image_url file shell content".split(
    " ",
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 6 },
      fc.constantFrom<unknown>("a private prompt", null, 1, true, ...types),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom(...keys), tie("value"), { maxKeys: 3 }),
    ),
  }));
  for (const format of Object.keys(PATHS)) {
    const { read, root } = await modelService({ api: APIS[format] });
    const property = fc.asyncProperty(
      fc.dictionary(fc.constantFrom(...keys), value, { maxKeys: 2 }),
      async (fields) => {
        const told = await read(PATHS[format], { model: "m", ...fields })?.then(
          (use) => [use?.writes, use?.target, use?.detail, use?.check(root.spec, 0)?.message],
          (error) => (error instanceof Refusal ? [false, error.message] : Promise.reject(error)),
        );
        expect(told?.[0]).toBe(false);
        expect(told?.join()).not.toContain("private");
      },
    );
    await fc.assert(property, { numRuns: 300 });
  }
});

test("a pattern matches as its regular expression does, and an accepted delegation matches no more", () => {
  const [pattern, name] = ["ab*", "ab"].map((letters) =>
    fc.string({ unit: fc.constantFrom(...letters), maxLength: 5 }),
  );
  fc.assert(
    fc.property(pattern, pattern, name, (parent, child, text) => {
      expect(wildcardMatches(parent, text)).toBe(new RegExp(`^${parent.replaceAll("*", ".*")}$`).test(text));
      const isNarrower = provider.narrowing.models?.([child], { models: [parent] } as never);
      expect(isNarrower && wildcardMatches(child, text) && !wildcardMatches(parent, text)).toBe(false);
    }),
    { numRuns: 3000 },
  );
});

test("a body is refused before it is parsed if it could hold over two million values", async () => {
  const { outcome } = await modelService({ api: "anthropic" });
  const call = (metadata: string) => outcome(PATHS.messages, `{"model":"m","metadata":${metadata}}`);
  expect(await call(`[${"0,".repeat(2_000_000)}0]`)).toMatch(/commas and brackets/);
  expect(await call(`"${"00".repeat(2_000_000)}"`)).toBe("ok");
});

test("a request that waits holds its bytes, and not their far larger tree", async () => {
  setFlagsFromString("--expose-gc");
  const heapInUse = () => {
    runInNewContext("gc")();
    return process.memoryUsage().heapUsed;
  };
  const { read } = await modelService({ api: "anthropic" });
  const body = `{"model":"m","metadata":[${"{},".repeat(300_000)}{}]}`;
  const before = heapInUse();
  const uses = [await read(PATHS.messages, body), await read(PATHS.messages, body)];
  expect(heapInUse() - before).toBeLessThan(5 * body.length * uses.length);
});

test("the password of a basic login is kept from the sandbox by itself too", async () => {
  const { secrets, text } = await modelService({ api: "anthropic", auth: "basic" }, {}, "someone:made-up-password");
  await text("GET /v1/models");
  expect(secrets).toEqual(["made-up-password"]);
});
