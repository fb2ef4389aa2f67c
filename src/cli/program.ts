import { Command, CommanderError } from "commander";
import { EXIT_CORDON_FAILED } from "../core/errors.ts";
import type { HostContext } from "../core/host-context.ts";
import { VERSION } from "../core/version.ts";
import type { Register } from "./command.ts";
import { registerApprovalCommands } from "./commands/approvals.ts";
import { registerBrokerCommand } from "./commands/broker.ts";
import { registerChangeCommands } from "./commands/changes.ts";
import { registerCheckCommands } from "./commands/check.ts";
import { registerCompletionCommand } from "./commands/completion.ts";
import { registerFindingCommands } from "./commands/findings.ts";
import { registerGrantCommands } from "./commands/grants.ts";
import { registerHookCommand } from "./commands/hook.ts";
import { registerLiveCommands } from "./commands/live.ts";
import { registerMcpCommands } from "./commands/mcp.ts";
import { registerPolicyCommands } from "./commands/policy.ts";
import { registerRecordCommands } from "./commands/record.ts";
import { registerRunCommand } from "./commands/run.ts";
import { registerRunsCommands } from "./commands/runs.ts";
import { registerServeCommands } from "./commands/serve.ts";
import { registerUiCommand } from "./commands/ui.ts";
import { registerWorkerCommand } from "./commands/worker.ts";
import { addHelp } from "./help/index.ts";

const OTHER_COMMANDS: Register[] = [
  registerChangeCommands,
  registerRecordCommands,
  registerFindingCommands,
  registerRunsCommands,
  registerPolicyCommands,
  registerCheckCommands,
  // After the policy commands, which it adds one to.
  registerLiveCommands,
  registerApprovalCommands,
  registerGrantCommands,
  registerServeCommands,
  registerWorkerCommand,
  registerBrokerCommand,
  registerUiCommand,
  registerHookCommand,
  registerMcpCommands,
  registerCompletionCommand,
];

export function createProgram(host: HostContext): Command {
  const program = new Command("cordon")
    .description("Runs untrusted code in a sandbox, and hands back a diff.")
    .version(VERSION)
    .enablePositionalOptions()
    .exitOverride();
  for (const register of [registerRunCommand, ...OTHER_COMMANDS]) register(program, host);
  addHelp(program);
  return program;
}

export async function runProgram(host: HostContext, args: string[]): Promise<void> {
  try {
    await createProgram(host).parseAsync(args, { from: "user" });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    process.exitCode = error.exitCode && EXIT_CORDON_FAILED;
  }
}
