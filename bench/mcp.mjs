// A tool call through the real command, with a rule and the record, against the same call straight to its server.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { inTurns, startClient } from "./clients.mjs";
import { report } from "./figures.mjs";
import { CORDON, newProject, policyFile, underCordon } from "./support.mjs";

const project = newProject("mcp");
const program = join(project, "mcp.mjs");
copyFileSync(join(import.meta.dirname, "programs/mcp.mjs"), program);
const when = "action.tool.startsWith('bench__') && action.arguments.path.startsWith('/etc')";
const policy = {
  mcp: { bench: { command: ["node", program, "serve"], tools: ["*"] } },
  rules: [{ name: "not-etc", on: "tool", when, then: "deny" }],
};

const clients = [
  ["node", program, "stdio", program, "serve"],
  ["node", program, "stdio", CORDON, "mcp", "--quiet", "--policy", policyFile(policy)],
  underCordon(policy, ["node", program, "http", "http://mcp.cordon-run.internal/mcp"]),
].map((argv) => startClient(argv, project));
const GOAL = { unit: "ms", atMost: 2 };
for (const [tool, label] of Object.entries({ plain: "a call", patterned: "a call with a `pattern` in its schema" })) {
  const [direct, served, inRun] = await inTurns(clients, `${tool} 150`);
  report(`Time added to ${label}, through \`cordon mcp\``, served - direct, GOAL);
  report(`Time added to ${label}, from inside a run`, inRun - direct, GOAL);
}
await Promise.all(clients.map((client) => client.finish()));
process.exit(0);
