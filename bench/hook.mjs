// How long a hook takes to answer, from its shell's start to its exit, with rules loaded.
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { report } from "./figures.mjs";
import { CORDON, env, median, newProject } from "./support.mjs";

const [RULES, ROUNDS] = [20, 15];

const project = newProject("hook");
const rules = Array.from({ length: RULES }, (_, index) => ({
  name: `rule-${index}`,
  then: "deny",
  ...(index % 2
    ? { on: "exec", when: `action.program == 'npm' && 'publish-${index}' in action.args` }
    : { on: "tool", when: `action.tool.matches('^Web.*${index}$') && has(action.arguments.url)` }),
}));
writeFileSync(join(project, "cordon.yaml"), JSON.stringify({ rules }));
const callOf = (tool_name, tool_input) =>
  JSON.stringify({ hook_event_name: "PreToolUse", cwd: project, tool_name, tool_input });
const allowed = callOf("Bash", { command: "git status --short && npm test 2>&1 | tail -20" });

// The same script takes the times in both places.
const TIMER = `const { spawnSync } = require("node:child_process");
  const [input, rounds, ...commands] = process.argv.slice(1);
  const times = commands.map(() => []);
  for (let round = -2; round < rounds; round++) commands.forEach((command, index) => {
    const start = performance.now();
    const { status, stderr } = spawnSync("/bin/sh", ["-c", command], { input });
    if (status !== 0) throw new Error(command + " failed: " + stderr);
    if (round >= 0) times[index].push(performance.now() - start);
  });
  console.log(JSON.stringify(times));`;

function time(before, hook, call) {
  const [program, ...args] = [...before, process.execPath, "-e", TIMER, call, `${ROUNDS}`, hook, "node -e 0"];
  const { status, stdout, stderr } = spawnSync(program, args, { cwd: project, env });
  if (status !== 0) throw new Error(`The timer failed: ${stderr}`);
  return JSON.parse(stdout).map(median);
}

const ON_HOST = `timeout -s KILL 30 ${CORDON} hook claude`;
const [onHost, node] = time([], `${ON_HOST} || exit 2`, allowed);
const denial = time([], `${ON_HOST}; [ $? = 2 ]`, callOf("Bash", { command: "npm publish-1" }));
const withCel = time([], `${ON_HOST} || exit 2`, callOf("Web0", {}));
const [inRun] = time([CORDON, "run", "--"], "/run/cordon/hook claude || exit 2", allowed);
for (const [place, [value, against]] of Object.entries({
  "In a run": [inRun, node],
  "On the host, allowed": [onHost, node],
  "On the host, denied": denial,
  "On the host, when a rule must read a tool's arguments, which loads CEL": withCel,
})) {
  report(place, value, { against, unit: "ms", atMost: 2 });
}
