import { closeSync, openSync, readSync, writeSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import type { Judged } from "../../audit/actions.ts";
import { CordonError, errorCode } from "../../core/errors.ts";
import { HOOK_AGENTS, type HookAgent, isHookAgent } from "../../core/hook.ts";
import type { HostContext } from "../../core/host-context.ts";
import { pause } from "../../core/wait.ts";
import { inputTooLarge, LARGEST_HOOK_INPUT, readCall } from "../../policy/hooks/call.ts";
import { hookFileOnHost } from "../../policy/hooks/configuration.ts";
import { loadPolicy } from "../../policy/load.ts";
import { objectionTo } from "../../run/hook/on-host.ts";
import { askWords, failureWords, refusalWords } from "../../run/hook/words.ts";
import { currentHost } from "../../run/host-context.ts";
import { findProject } from "../../workspace/project.ts";
import { stdout } from "../output.ts";

/** The only exit code that stops a call in every agent. After any other, some go on. */
const EXIT_DENIED = 2;
const FLAGS = { policy: { type: "string" }, config: { type: "boolean" } } as const;
/** A hook starts wherever the agent's shell has gone, which can be outside the project. */
const PROJECT_VARIABLES: Partial<Record<HookAgent, string>> = {
  claude: "CLAUDE_PROJECT_DIR",
  gemini: "GEMINI_PROJECT_DIR",
};

/** Prints nothing for a call that may go on: an `allow` would skip the agent's own questions. */
export async function hook(args: string[]): Promise<void> {
  const fail = (error: unknown): never => deny(failureWords(error));
  process.on("uncaughtException", fail);
  await answer(args).catch(fail);
}

async function answer(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({ args, options: FLAGS, allowPositionals: true });
  const [agent = ""] = positionals;
  if (positionals.length !== 1 || !isHookAgent(agent))
    throw new CordonError(`Name one agent: ${HOOK_AGENTS.join(", ")}.`);
  const host = currentHost();
  const file = values.policy && resolve(host.cwd, values.policy);
  if (values.config) {
    const argv = [process.argv[1] ?? "cordon", "hook", agent, ...(file ? ["--policy", file] : [])];
    return void stdout().write(hookFileOnHost(agent, argv));
  }
  const input = await readInput();
  if (host.env.CORDON_RUN) {
    const refusal = await (await import("../../run/hook/forward.ts")).forwardCall(agent, input);
    return refusal === undefined ? undefined : deny(refusal.trim() || failureWords("The supervisor gave no reason."));
  }
  const objection = await judgeOnHost(host, agent, input, file);
  if (!objection) return;
  if (objection.decision.effect === "deny") deny(refusalWords(objection));
  const ask = ownAsk(agent, askWords(objection));
  if (!ask) deny(`${askWords(objection)} Nobody can be asked from here, so it is denied.`);
  writeSync(1, `${JSON.stringify(ask)}\n`);
}

async function judgeOnHost(
  host: HostContext,
  agent: HookAgent,
  input: string,
  file: string | undefined,
): Promise<Judged | undefined> {
  const call = readCall(agent, input);
  const inProject = { ...host, cwd: host.env[PROJECT_VARIABLES[agent] ?? ""] || host.cwd };
  const loaded = await loadPolicy({ file }, findProject(inProject).root, inProject);
  return objectionTo(call, loaded, host.stateDir);
}

/** Codex takes an ask for a failure, and opencode's plugins have none. Gemini CLI would wait forever with no terminal. */
function ownAsk(agent: HookAgent, reason: string): object | undefined {
  if (agent === "gemini" && hasTerminal()) return { decision: "ask", reason, systemMessage: reason };
  if (agent !== "claude") return undefined;
  return {
    hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision: "ask", permissionDecisionReason: reason },
  };
}

function hasTerminal(): boolean {
  try {
    closeSync(openSync("/dev/tty", "r"));
    return true;
  } catch {
    return false;
  }
}

/** Setting up `process.stdin` would take a tenth of the hook's time. */
async function readInput(): Promise<string> {
  const bytes = Buffer.allocUnsafe(LARGEST_HOOK_INPUT + 1);
  for (let size = 0; size < bytes.length; ) {
    try {
      const count = readSync(0, bytes, size, bytes.length - size, null);
      if (count === 0) return bytes.toString("utf8", 0, size);
      size += count;
    } catch (error) {
      if (errorCode(error) !== "EAGAIN") throw error;
      await pause(1);
    }
  }
  throw inputTooLarge();
}

function deny(reason: string): never {
  try {
    writeSync(2, `${reason}\n`);
  } finally {
    process.exit(EXIT_DENIED);
  }
}
