// What agents, their models and their MCP servers say.
import { readCall as readModelCall } from "../../../src/broker/providers/model/call.ts";
import { Refusal } from "../../../src/broker/refusal.ts";
import { CordonError } from "../../../src/core/errors.ts";
import { splitterFor } from "../../../src/core/model/stream.ts";
import { UsageCounter } from "../../../src/core/model/usage.ts";
import { redactor } from "../../../src/core/redact.ts";
import { LineReader } from "../../../src/mcp/lines.ts";
import { parseJson, readMessage } from "../../../src/mcp/rpc.ts";
import { claimsIn } from "../../../src/observe/model/claims.ts";
import { anthropic } from "../../../src/observe/model/formats/anthropic.ts";
import { chat } from "../../../src/observe/model/formats/chat.ts";
import { Answer } from "../../../src/observe/model/formats/format.ts";
import { gemini } from "../../../src/observe/model/formats/gemini.ts";
import { responses } from "../../../src/observe/model/formats/responses.ts";
import { Undecodable } from "../../../src/observe/model/limits.ts";
import { meaningOf } from "../../../src/observe/model/meaning.ts";
import { outcomeOf } from "../../../src/observe/model/outcome.ts";
import { parseBounded } from "../../../src/observe/model/values.ts";
import { commandsOf, readCall } from "../../../src/policy/hooks/call.ts";
import { commandsInText } from "../../../src/policy/shell/commands.ts";
import type { Target } from "../engine/fuzz.ts";
import { requestOf } from "./broker.ts";
import { json } from "./support.ts";

const redact = redactor({ API_KEY: "made-up-secret" });
const input = { command: "npm test" };
const functionCall = { name: "bash", args: input };
const toolCall = { index: 0, id: "c", type: "function", function: { name: "bash", arguments: json(input) } };
const item = { type: "function_call", call_id: "c", name: "bash", arguments: json(input) };
const toolUse = { type: "tool_use", id: "c", name: "Bash", input };

const MODELS = {
  messages: {
    format: anthropic,
    api: "anthropic",
    path: "/v1/messages",
    request: {
      ...{
        model: "m",
        max_tokens: 9,
        tools: [{ name: "Bash", input_schema: {} }],
        system: [{ type: "text", text: "a" }],
      },
      messages: [
        { role: "assistant", content: [toolUse] },
        { role: "user", content: [{ type: "tool_result", tool_use_id: "c", content: "Exit code 1", is_error: true }] },
      ],
    },
    answer: [
      { type: "message_start", message: { model: "m", content: [], usage: { input_tokens: 1 } } },
      { type: "content_block_start", index: 0, content_block: { ...toolUse, input: {} } },
      { type: "content_block_delta", index: 0, delta: { type: "input_json_delta", partial_json: json(input) } },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", usage: { output_tokens: 2 } },
    ],
  },
  chat: {
    format: chat,
    api: "openai",
    path: "/v1/chat/completions",
    request: {
      ...{ model: "m", max_tokens: 9, stream: true, stream_options: {}, tools: [{ type: "function", function: {} }] },
      messages: [
        { role: "user", content: [{ type: "image_url", image_url: { url: "data:image/png;base64,AA" } }] },
        { role: "assistant", tool_calls: [toolCall] },
        { role: "tool", tool_call_id: "c", content: "1 failed" },
      ],
    },
    answer: [
      { model: "m", choices: [{ index: 0, delta: { content: "é", tool_calls: [toolCall] } }] },
      {
        choices: [{ index: 0, delta: {}, finish_reason: "tool_calls" }],
        usage: { prompt_tokens: 1, completion_tokens: 2 },
      },
    ],
  },
  responses: {
    format: responses,
    api: "openai",
    path: "/v1/responses",
    request: {
      ...{ model: "m", max_output_tokens: 99, tools: [{ type: "function", name: "bash" }], tool_choice: "auto" },
      input: [item, { type: "function_call_output", call_id: "c", output: "ok" }, { role: "user", content: "a" }],
    },
    answer: [
      { type: "response.output_item.added", output_index: 0, item },
      { type: "response.function_call_arguments.delta", output_index: 0, delta: "{" },
      { type: "response.completed", response: { model: "m", output: [item], usage: { input_tokens: 1 } } },
    ],
  },
  gemini: {
    format: gemini,
    api: "gemini",
    path: "/v1beta/models/m:generateContent",
    request: {
      ...{ generationConfig: { maxOutputTokens: 9 }, tools: [{ functionDeclarations: [{ name: "bash" }] }] },
      contents: [
        { role: "model", parts: [{ functionCall }] },
        { role: "user", parts: [{ functionResponse: { name: "bash", response: { output: "ok" } } }, { text: "a" }] },
      ],
    },
    answer: [
      {
        candidates: [{ content: { parts: [{ text: "é" }, { functionCall }] }, finishReason: "STOP" }],
        usageMetadata: { promptTokenCount: 1 },
      },
    ],
  },
};

function modelTargets([name, { format, api, path, request, answer }]): [string, Target][] {
  const url = `https://model.test${api === "openai" ? "/v1" : ""}`;
  const asked: Target = {
    samples: [json(request)],
    throws: [Refusal, Undecodable],
    async bytes(body) {
      for (const result of format.readRequest(parseBounded(body.toString()) ?? {}).results)
        outcomeOf({ isShell: true }, result);
      (await readModelCall({ api, url }, requestOf("POST", path, body))).demands.output?.lower(1);
    },
  };
  const answered: Target = {
    samples: [
      `e${answer.map((message) => `\ndata: ${json(message)}\n`).join("")}\n`,
      `j[\n${answer.map((message) => json(message)).join(",\n")}\n]`,
    ],
    throws: [Undecodable],
    chunks(chunks) {
      const split = splitterFor(chunks[0][0] === 0x65 ? "text/event-stream" : "application/json");
      const [read, counter] = [new Answer(), new UsageCounter(name)];
      for (const { data } of chunks.flatMap((chunk) => split(chunk))) {
        format.readMessage(parseBounded(data) ?? {}, read);
        counter.add(data);
      }
      const calls = read.takeCalls().map(({ tool, input }) => meaningOf(tool, input, redact));
      return { calls, text: read.text, usage: counter.usage };
    },
    refuses: ({ calls }) => calls.length === 0,
  };
  return [
    [`a model's request (${name})`, asked],
    [`a model's answer (${name})`, answered],
  ];
}

export const AGENTS: Record<string, Target> = {
  ...Object.fromEntries(Object.entries(MODELS).flatMap(modelTargets)),
  "a model's claims": { samples: ["Done. All 12 tests pass.", "I ran the test suite, and it passes."], text: claimsIn },
  "secrets in a text": {
    samples: ["curl https://a:made-up@b.test", `KEY=sk-ant-${"a".repeat(20)}`, "echo made-up-secret"],
    text: (text) => redact(text) !== text || undefined,
  },
  "MCP lines": {
    samples: [
      `${json({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "é", arguments: {} } })}\n${json({ jsonrpc: "2.0", id: 1, error: { code: 1, message: "no" } })}\r\n`,
    ],
    chunks(chunks) {
      const seen = [];
      const line = (text: string) => seen.push({ text, isMessage: "message" in readMessage(parseJson(text)) });
      const reader = new LineReader({ line, overflow() {}, dropped: (...edges) => seen.push({ edges }) }, 32_000);
      for (const chunk of chunks) reader.push(chunk);
      reader.endLine();
      return seen;
    },
    refuses: (seen) => !seen.every(({ isMessage }) => isMessage),
  },
  "a hook's call": {
    samples: [
      json({
        hook_event_name: "BeforeTool",
        tool_name: "run_shell_command",
        cwd: "/app",
        tool_input: { ...input, dir_path: "src" },
      }),
    ],
    throws: [CordonError],
    text: (text) => commandsOf(readCall("gemini", text)),
  },
  "shell text": {
    samples: [
      `cd a && A=1 env -i B=2 sudo -u me sh -c 'git push "$1"' | xargs -n1 rm; echo $(ls) \`id\` $((1 + 2)) <(cat)`,
      `for a in b; do if true; then timeout 5 npx -y x; fi; done; bash <<'E'\nfind . -exec rm {} \\;\nE\n`,
      `f() { case $1 in a) eval "ls $'\\x41'";; esac; }; [[ -n \${a:-b} ]] && (env -S 'ls -l') > out`,
    ],
    throws: [CordonError],
    text: commandsInText,
  },
};
