// Both ends for bench/mcp.mjs. `serve` is an MCP server that does no work. `stdio COMMAND…` and `http URL` are
// clients: for each line `TOOL COUNT` on standard input, they print the median milliseconds of a call.
import { spawn } from "node:child_process";
import { Agent, request } from "node:http";
import { createInterface } from "node:readline";

const [mode, ...args] = process.argv.slice(2);
const lines = (input) => createInterface({ input });
const schema = (path) => ({ type: "object", properties: { path, head: { type: "integer" } }, required: ["path"] });

function serve() {
  const results = {
    initialize: ({ protocolVersion, clientInfo }) => ({
      protocolVersion,
      capabilities: { tools: {} },
      serverInfo: clientInfo,
    }),
    "tools/list": () => ({
      tools: [
        { name: "plain", inputSchema: schema({ type: "string" }) },
        { name: "patterned", inputSchema: schema({ type: "string", pattern: "^[\\w/.-]+$" }) },
      ],
    }),
    "tools/call": () => ({ content: [{ type: "text", text: "x".repeat(1000) }] }),
  };
  lines(process.stdin).on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method]?.(params) ?? {} }));
  });
}

function overStdio() {
  const child = spawn(process.execPath, args, { stdio: ["pipe", "pipe", "inherit"] });
  const answers = lines(child.stdout)[Symbol.asyncIterator]();
  process.stdin.on("end", () => child.stdin.end());
  return async (body) => {
    child.stdin.write(`${body}\n`);
    return (await answers.next()).value;
  };
}

function overHttp() {
  const agent = new Agent({ keepAlive: true });
  const headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  return (body) =>
    new Promise((resolve, reject) => {
      const read = (response) => {
        let text = "";
        headers["mcp-session-id"] ??= response.headers["mcp-session-id"];
        response.on("data", (chunk) => {
          text += chunk;
        });
        response.on("end", () => resolve(text.slice(text.indexOf("{"))));
      };
      request(args[0], { method: "POST", agent, headers }, read).on("error", reject).end(body);
    });
}

async function measure(send) {
  let id = 0;
  const ask = async (method, params) => {
    const answer = JSON.parse(await send(JSON.stringify({ jsonrpc: "2.0", id: ++id, method, params })));
    if (!answer.result || answer.result.isError) throw new Error(JSON.stringify(answer));
  };
  await ask("initialize", {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "bench", version: "1" },
  });
  for await (const line of lines(process.stdin)) {
    const [name, count] = line.split(" ");
    const times = [];
    while (times.length < Number(count)) {
      const start = performance.now();
      await ask("tools/call", { name, arguments: { path: "src/main.ts", head: id } });
      times.push(performance.now() - start);
    }
    console.log(times.sort((a, b) => a - b)[times.length >> 1]);
  }
}

if (mode === "serve") serve();
else await measure(mode === "http" ? overHttp() : overStdio());
