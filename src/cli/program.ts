import { Command, CommanderError } from "commander";
import { EXIT_CORDON_FAILED } from "../core/errors.ts";
import type { HostContext } from "../core/host-context.ts";
import { shellWord } from "../core/text.ts";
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
import { addHelp, subcommandOf } from "./help/index.ts";
import { say } from "./output.ts";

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
  const program = createProgram(host);
  try {
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    const words = args[0] === "--" ? args.slice(1) : args;
    if (error.code === "commander.unknownCommand" && !subcommandOf(program, words[0] ?? "")) {
      const line = words.map(shellWord).join(" ");
      say("List the commands with: cordon help", `To run a program in a sandbox: cordon run -- ${line}`);
    }
    process.exitCode = error.exitCode && EXIT_CORDON_FAILED;
  }
}
