import { posix } from "node:path";
import type { ToolAction } from "../../core/decision.ts";
import { CordonError } from "../../core/errors.ts";
import { GATEWAY_NAME, type HookAgent } from "../../core/hook.ts";
import { isObject, type JsonObject, parseObject } from "../../core/json.ts";
import { MCP_SEPARATOR } from "../../core/mcp.ts";
import type { Policy } from "../../core/policy.ts";
import { type CommandLine, commandsInText } from "../shell/commands.ts";

export const LARGEST_HOOK_INPUT = 4 << 20;
/** Linux passes no longer argument to a shell. */
const LONGEST_SHELL_TEXT = 128 << 10;
const LONGEST_NAME = 4096;

/** A call that an agent is about to make. */
export interface HookCall {
  agent: HookAgent;
  action: ToolAction;
  cwd: string;
}

interface Dialect {
  event: string;
  /** The tools whose `command` is shell text. */
  shells: string[];
  /** The argument that moves such a command out of `cwd`. Codex gives that folder as `cwd`. */
  folder?: string;
  /** What comes before the name of a tool of Cordon's MCP gateway. */
  gateway: string;
}

const DIALECTS: Record<HookAgent, Dialect> = {
  claude: { event: "PreToolUse", shells: ["Bash", "Monitor"], gateway: `mcp__${GATEWAY_NAME}__` },
  codex: { event: "PreToolUse", shells: ["Bash"], gateway: `mcp__${GATEWAY_NAME}__` },
  gemini: { event: "BeforeTool", shells: ["run_shell_command"], folder: "dir_path", gateway: `mcp_${GATEWAY_NAME}_` },
  opencode: { event: "tool.execute.before", shells: ["bash"], folder: "workdir", gateway: `${GATEWAY_NAME}_` },
};

export function inputTooLarge(): CordonError {
  return new CordonError(`The call is larger than ${LARGEST_HOOK_INPUT >> 20} MiB.`);
}

/** Throws a `CordonError` for anything but that agent's pre-tool event. */
export function readCall(agent: HookAgent, text: string): HookCall {
  const input = parseObject(text.replace(/^\uFEFF/, ""));
  if (!input) throw new CordonError("Its input is not a JSON object.");
  const { event } = DIALECTS[agent];
  if (input.hook_event_name !== event) throw new CordonError(`Its input's hook_event_name is not ${event}.`);
  const [tool, cwd] = [nameIn(input, "tool_name"), nameIn(input, "cwd")];
  if (!cwd.startsWith("/")) throw new CordonError("Its input's cwd is not an absolute path.");
  if (!isObject(input.tool_input)) throw new CordonError("Its input's tool_input is not an object.");
  return { agent, cwd, action: { on: "tool", tool, arguments: input.tool_input } };
}

/** What a shell tool would run, and where. Throws a `CordonError` if that cannot be read. */
export function commandsOf({ agent, action, cwd }: HookCall): { line: CommandLine; cwd: string } | undefined {
  const { shells, folder } = DIALECTS[agent];
  const { command } = action.arguments;
  // Claude Code's Monitor can also watch a socket.
  if (!shells.includes(action.tool) || (action.tool === "Monitor" && command === undefined)) return undefined;
  if (typeof command !== "string") throw new CordonError(`The command of ${action.tool} is not a text.`);
  if (command.length > LONGEST_SHELL_TEXT)
    throw new CordonError(`The command is longer than ${LONGEST_SHELL_TEXT >> 10} KiB.`);
  const moved = folder && action.arguments[folder] ? nameIn(action.arguments, folder) : ".";
  return { line: commandsInText(command), cwd: posix.resolve(cwd, moved) };
}

/** The gateway judges such a call itself, under the name that the policy uses. Agents change the signs in a name. */
export function goesToGateway({ agent, action }: HookCall, { mcp = [] }: Pick<Policy, "mcp">): boolean {
  const plain = (name: string): string => name.replace(/\W/g, "_");
  const tool = plain(action.tool);
  return mcp.some(({ name }) => tool.startsWith(`${DIALECTS[agent].gateway}${plain(name)}${MCP_SEPARATOR}`));
}

function nameIn(fields: JsonObject, key: string): string {
  const value = fields[key];
  if (typeof value === "string" && value !== "" && value.length <= LONGEST_NAME) return value;
  throw new CordonError(`Its input's ${key} is not a text of 1 to ${LONGEST_NAME} characters.`);
}
