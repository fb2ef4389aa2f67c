// A tool call through the real command, with a rule and the record, against the same call straight to its server.
import { once } from "node:events";
import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CORDON, report } from "./support.mjs";
import { inTurns, project, start } from "./traffic.mjs";

const GOAL_MICROSECONDS = 2000;
const [program, policy] = [join(project, "mcp.mjs"), join(project, "../mcp.json")];
copyFileSync(join(import.meta.dirname, "programs/mcp.mjs"), program);
const when = "action.tool.startsWith('bench__') && action.arguments.path.startsWith('/etc')";
writeFileSync(
  policy,
  JSON.stringify({
    mcp: { bench: { command: ["node", program, "serve"], tools: ["*"] } },
    rules: [{ name: "not-etc", on: "tool", when, then: "deny" }],
  }),
);

const clients = [
  start([program, "stdio", program, "serve"]),
  start([program, "stdio", CORDON, "mcp", "--quiet", "--policy", policy]),
  start([
    CORDON,
    "run",
    "--quiet",
    "--policy",
    policy,
    "--",
    "node",
    program,
    "http",
    "http://mcp.cordon-run.internal/mcp",
  ]),
];
for (const [tool, label] of [
  ["plain", "a tool call"],
  ["patterned", "one with a pattern"],
]) {
  const [direct, served, inRun] = (await inTurns(clients, `${tool} 300`)).map((milliseconds) => 1000 * milliseconds);
  report(`${label}, through cordon mcp / direct`, served, direct, "µs", 1 + GOAL_MICROSECONDS / direct);
  report(`${label}, from inside a run / direct`, inRun, direct, "µs", 1 + GOAL_MICROSECONDS / direct);
}
for (const { child } of clients) child.stdin.end();
await Promise.all(clients.map(({ child }) => once(child, "exit")));
process.exit(0);
