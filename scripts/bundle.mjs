// Bundles the command for a quick start. Node's own module loaders would take longer than the sandbox does, so rehearsals
// show which chunks a plain run, a broker, a hook and the other commands need. Those go into a first file for each, with
// V8's code cache.
import { spawnSync } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { compileChunks, writeChunk, writeJoinedChunks } from "./chunks.mjs";
import { ROOT } from "./steps.mjs";

const FOLDER = process.env.CORDON_DIST ?? join(ROOT, "dist/cli");
const PLAIN_RUN = ["run", "true"];
const RUN_WITH_POLICY = ["run", "--policy", "../policy.yaml", "true"];
const POLICY = "network: { allow: [npm, example.com] }\nlimits: { time: 1m }\n";
const RUN_WITH_CAPABILITY = ["run", "--policy", "../capability.yaml", "true"];
const CAPABILITY = "capabilities: { api: { kind: http, url: 'https://api.test', credential: { file: token } } }\n";
const AFTER_A_RUN = ["diff", "log", "why", "report", "verify", "apply", "undo", "approvals"].map((word) => [word]);
const HOOK = ["hook", "claude"];
const RULES = `rules:
  - { name: a, on: exec, when: "action.program == 'npm' && 'publish' in action.args", then: deny }
  - { name: b, on: exec, when: "action.args.exists(word, word.startsWith('--force'))", then: deny }
  - { name: c, on: tool, when: "action.tool.matches('^(Task|Web).*[a-z]$') && has(action.arguments.url)", then: deny }`;
/** Only the second needs CEL. */
const [SHELL_CALL, WEB_CALL] = ["Bash", "WebFetch"].map((tool_name) =>
  JSON.stringify({
    hook_event_name: "PreToolUse",
    cwd: "/",
    tool_name,
    tool_input: { command: "a --b 2>&1 && c | d -e 'f'" },
  }),
);

/** Runs command lines in an empty project, saves the code caches, and returns the chunks that each process used. */
function rehearse(scratch, commandLines, input) {
  const env = {
    PATH: process.env.PATH,
    HOME: join(scratch, "home"),
    CORDON_HOME: join(scratch, "state"),
    CLAUDE_PROJECT_DIR: join(scratch, "rules"),
    CORDON_DIST: process.env.CORDON_DIST,
  };
  const lists = mkdtempSync(join(scratch, "used-"));
  spawnSync(process.execPath, [join(ROOT, "scripts/rehearsal.cjs"), lists, JSON.stringify(commandLines)], {
    cwd: join(scratch, "project"),
    env,
    input,
    timeout: 60_000,
  });
  const used = (name) => (existsSync(join(lists, name)) ? JSON.parse(readFileSync(join(lists, name), "utf8")) : []);
  return { command: used("command"), broker: used("broker") };
}

async function writeFirstFile(name, chunks, used = [], later = []) {
  await writeJoinedChunks(join(FOLDER, name), chunks, used, later);
  rmSync(join(FOLDER, `${name}.cache`), { force: true });
}

async function rehearseRuns(scratch, chunks) {
  writeFileSync(join(scratch, "policy.yaml"), POLICY);
  writeFileSync(join(scratch, "capability.yaml"), CAPABILITY);
  writeFileSync(join(scratch, "token"), "made-up", { mode: 0o600 });
  const all = [PLAIN_RUN, RUN_WITH_POLICY, RUN_WITH_CAPABILITY];
  // The first rehearsal fills Cordon's own caches, as a first run does.
  const { broker } = rehearse(scratch, all);
  const [plain, withOthers] = [[PLAIN_RUN], all].map((commandLines) => rehearse(scratch, commandLines).command);
  await writeFirstFile("start.js", chunks, plain, withOthers);
  await writeFirstFile("start-broker.js", chunks, broker);
  rehearse(scratch, all);
}

/** Before the runs' own rehearsal, which starts its first file's cache afresh. */
async function rehearseOthers(scratch, chunks) {
  rehearse(scratch, [["run", "touch", "new"]]);
  await writeFirstFile("start-other.js", chunks, rehearse(scratch, [["ls"]]).command);
  rehearse(scratch, [["ls"], ...AFTER_A_RUN]);
}

async function rehearseHook(scratch, chunks) {
  mkdirSync(join(scratch, "rules"));
  writeFileSync(join(scratch, "rules/cordon.yaml"), RULES);
  rehearse(scratch, [HOOK], SHELL_CALL);
  await writeFirstFile("start-hook.js", chunks, rehearse(scratch, [HOOK], SHELL_CALL).command);
  for (const call of [WEB_CALL, SHELL_CALL]) rehearse(scratch, [HOOK], call);
}

/** If no sandbox can start here, the rehearsals end early, and the command is only slower. */
export async function bundleCommand() {
  const chunks = await compileChunks();
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER, { recursive: true });
  await Promise.all([...chunks.keys()].map((name) => writeChunk(join(FOLDER, name), name, chunks)));
  for (const name of ["start.js", "start-broker.js", "start-hook.js", "start-other.js"])
    await writeFirstFile(name, chunks);
  // Postgres's parser looks for this file beside its own code.
  copyFileSync(join(ROOT, "node_modules/libpg-query/wasm/libpg-query.wasm"), join(FOLDER, "libpg-query.wasm"));

  const scratch = mkdtempSync(join(tmpdir(), "cordon-build-"));
  mkdirSync(join(scratch, "home"));
  spawnSync("git", ["init", "--quiet", "project"], { cwd: scratch, env: { PATH: process.env.PATH } });
  mkdirSync(join(scratch, "project"), { recursive: true });
  writeFileSync(join(scratch, "home/.gitconfig"), "[user]\nname = Test User\n");
  await rehearseOthers(scratch, chunks);
  await rehearseRuns(scratch, chunks);
  await rehearseHook(scratch, chunks);
  rmSync(scratch, { recursive: true, force: true });
}
