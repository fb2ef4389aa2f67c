import {
  denyingOnFailure,
  HOOK_PLUGIN,
  type HookAgent,
  hookCommandInRun,
  LONGEST_HOOK_WAIT_SECONDS,
} from "../../core/hook.ts";
import type { JsonObject } from "../../core/json.ts";
import { shellWord } from "../../core/text.ts";

/** On the host nothing waits for a person. The agent's own limit is twice this. */
const HOST_HOOK_SECONDS = 30;

type SettingsAgent = Exclude<HookAgent, "opencode">;

/**
 * For a run that `hasHook`: what to merge into Claude Code's or Gemini CLI's settings.json, Codex's hooks.json, or
 * opencode's configuration. Codex runs a hook that nobody has reviewed only with `--dangerously-bypass-hook-trust`.
 */
export function hookSettingsInRun(agent: HookAgent): JsonObject {
  if (agent === "opencode") return { plugin: [`file://${HOOK_PLUGIN}`] };
  return settings(agent, hookCommandInRun(agent), LONGEST_HOOK_WAIT_SECONDS + 3600);
}

/** The text of the agent's file on the host, given the hook's command. */
export function hookFileOnHost(agent: HookAgent, argv: string[]): string {
  if (agent === "opencode") return opencodePlugin(argv, HOST_HOOK_SECONDS);
  // Gemini CLI goes on when its own time is up, as do older releases of the others.
  const limit = ["timeout", "-s", "KILL", `${HOST_HOOK_SECONDS}`];
  const command = denyingOnFailure(agent, [...limit, ...argv].map(shellWord).join(" "));
  return `${JSON.stringify(settings(agent, command, 2 * HOST_HOOK_SECONDS), undefined, 2)}\n`;
}

/** opencode has no command hooks. A plugin that throws stops the call, and the model reads the message. */
export function opencodePlugin([program, ...args]: string[], seconds: number): string {
  return `import { execFile } from "node:child_process";

export const Cordon = async ({ directory }) => ({
  "tool.execute.before": ({ tool }, { args }) =>
    new Promise((allow, deny) => {
      const options = { cwd: directory, timeout: ${seconds * 1000}, killSignal: "SIGKILL" };
      const hook = execFile(${JSON.stringify(program)}, ${JSON.stringify(args)}, options, (error, _, reason) =>
        error ? deny(new Error(reason || \`Cordon's hook failed, which denies this call: \${error.message}\`)) : allow(),
      );
      const call = { hook_event_name: "tool.execute.before", cwd: directory, tool_name: tool, tool_input: args ?? {} };
      hook.stdin.on("error", () => {}).end(JSON.stringify(call));
    }),
});
`;
}

function settings(agent: SettingsAgent, command: string, seconds: number): JsonObject {
  if (agent === "gemini")
    return {
      hooks: { BeforeTool: [{ hooks: [{ type: "command", name: "cordon", command, timeout: seconds * 1000 }] }] },
    };
  return { hooks: { PreToolUse: [{ hooks: [{ type: "command", command, timeout: seconds, onFailure: "block" }] }] } };
}
