import { expect, test } from "vitest";
import type { Span } from "../../src/audit/trace/span.ts";
import { Tracer } from "../../src/audit/trace/tracer.ts";
import type { EventBody, RecordedEvent } from "../../src/core/event.ts";
import { exportRecord } from "../../src/run/otlp/export.ts";
import { json } from "../../src/run/otlp/json.ts";
import { protobuf } from "../../src/run/otlp/protobuf.ts";
import { finishedRun, newRun } from "../record/support.ts";
import { agentEvents, PRIVATE, spansIn } from "./support.ts";

async function exported(file: string, withContent = false) {
  const requests: string[] = [];
  const send = async (request: Buffer) => {
    requests.push(String(request));
    return { rejected: 0 };
  };
  const options = { resource: {}, withContent, follow: false, isLive: () => false };
  await exportRecord(file, { encoding: json, name: "", send, async close() {} }, options);
  return { requests, spans: spansIn(requests) };
}

const read = (pid: number, path: string): EventBody => ({
  type: "file.read",
  sensor: "ebpf",
  pid,
  at: Date.now(),
  path,
  outcome: "ok",
});
const fork = (pid: number): EventBody => ({ type: "process.fork", sensor: "ebpf", pid, ppid: 1, at: Date.now() });

test("what a tool call led to lies below its span, in the words of the conventions", async () => {
  const { spans } = await exported((await finishedRun(agentEvents())).file);
  const named = Object.fromEntries(spans.map((span) => [span.name, span]));
  expect(spans.map(({ parent, name }) => `${parent} > ${name}`).sort()).toEqual([
    "execute_tool Bash > finding undeclared-effect",
    "execute_tool Bash > process bash",
    "invoke_agent true > GET",
    "invoke_agent true > capability.use orders",
    "invoke_agent true > chat test-model",
    "invoke_agent true > connect",
    "invoke_agent true > execute_tool Bash",
    "invoke_agent true > process agent",
    "process bash > process node",
    "process node > connect",
    "undefined > invoke_agent true",
  ]);
  expect(named["chat test-model"]).toMatchObject({
    kind: 3,
    attributes: {
      "gen_ai.operation.name": "chat",
      "gen_ai.provider.name": "anthropic",
      "gen_ai.request.model": "test-model",
      "gen_ai.usage.input_tokens": 120,
      "gen_ai.usage.output_tokens": 30,
    },
  });
  expect(named["execute_tool Bash"]).toMatchObject({
    kind: 1,
    status: { code: 2 },
    attributes: { "gen_ai.tool.name": "Bash", "gen_ai.tool.call.id": "t1", "error.type": "tool_error" },
  });
  const node = named["process node"];
  expect(BigInt(node.endTimeUnixNano) - BigInt(node.startTimeUnixNano)).toBe(60_000_000n);
  expect(node.attributes).toMatchObject({ "process.pid": 4, "process.exit.code": 1 });
  expect(node.events[0]).toMatchObject({
    name: "file.read",
    attributes: { "file.path": "/home/user/.ssh/id_é\ufffd" },
  });
  expect(spans.find(({ parent }) => parent === "process node").attributes).toMatchObject({
    "server.address": "unlisted.test",
    "cordon.decision.rule": "network.unlisted",
    "error.type": "denied",
  });
});

test("prompts, arguments, queries and statements leave only when content is asked for", async () => {
  const { file } = await finishedRun(agentEvents());
  expect((await exported(file)).requests.join()).not.toContain(PRIVATE);
  const { spans } = await exported(file, true);
  const holders = spans.flatMap(({ attributes }) =>
    Object.keys(attributes).filter((key) => String(attributes[key]).includes(PRIVATE)),
  );
  expect(holders.sort()).toEqual([
    "cordon.finding.message",
    "cordon.target",
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.call.result",
    "process.command_args",
    "url.query",
  ]);
});

test("a second export is the same, and another run has another trace", async () => {
  const [run, other] = [await finishedRun(agentEvents()), await finishedRun(agentEvents())];
  const first = await exported(run.file);
  expect(await exported(run.file)).toEqual(first);
  expect((await exported(other.file)).spans[0].traceId).not.toBe(first.spans[0].traceId);
});

test.each([
  ["run.start", { argv: null }],
  ["process.exec", { argv: 5 }],
  ["tool.call", { meaning: null }],
  ["model.call", { inputTokens: {} }],
])("a record whose %s was edited to %j is refused in plain words", async (type, edit) => {
  const run = await finishedRun(agentEvents());
  const to = { encoding: protobuf, name: "", send: async () => ({ rejected: 0 }), async close() {} };
  const send = () =>
    exportRecord(run.file, to, { resource: {}, withContent: true, follow: false, isLive: () => false });
  expect((await send()).spans).toBeGreaterThan(0);
  const events = run.lines().map((line) => JSON.parse(line));
  run.rewrite(events.map((event) => JSON.stringify(event.type === type ? { ...event, ...edit } : event)));
  await expect(send()).rejects.toMatchObject({
    name: "CordonError",
    message: expect.stringContaining("malformed event"),
    remedy: expect.stringContaining("cordon log"),
  });
});

test("a flood leaves in bounded batches, with no event lost and no id used twice", async () => {
  const forks = Array.from({ length: 1200 }, (_, n) => fork(2 + n));
  const reads = Array.from({ length: 1000 }, (_, n) => read(2, `/app/${n}${"x".repeat(3000)}`));
  const { requests, spans } = await exported((await finishedRun([...forks, ...reads])).file);
  expect(Math.max(...requests.map((request) => request.length))).toBeLessThan(1.01 * 2 ** 20);
  expect(Math.max(...requests.map((request) => spansIn([request]).length))).toBe(512);
  expect(Math.max(...spans.map(({ events }) => events.length))).toBe(128);
  expect(spans.flatMap(({ events }) => events)).toHaveLength(1000);
  expect(new Set(spans.map(({ spanId }) => spanId)).size).toBe(spans.length);
});

test("processes that never end are not held without bound, and a run without an end says so", () => {
  const spans: Span[] = [];
  const tracer = new Tracer((span) => spans.push(span), false);
  const time = new Date().toISOString();
  const events = [newRun().start, ...Array.from({ length: 100_000 }, (_, n) => fork(2 + n))];
  for (const [index, event] of events.entries()) tracer.add({ ...event, seq: index + 1, time } as RecordedEvent);
  tracer.advance(Infinity);
  expect(spans.length).toBeGreaterThan(40_000);
  tracer.finish();
  expect(spans).toHaveLength(events.length);
  expect(spans.at(-1)).toMatchObject({ name: "run true", error: "unfinished" });
});
