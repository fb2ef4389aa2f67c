import { Command, CommanderError } from "commander";
import { EXIT_CORDON_FAILED } from "../core/errors.ts";
import type { HostContext } from "../core/host-context.ts";
import { VERSION } from "../core/version.ts";
import { currentHost } from "../run/host-context.ts";
import { sweepLeftovers } from "../run/leftovers.ts";
import { RunStore } from "../run/store.ts";
import { recoverApplies } from "../workspace/recover.ts";
import type { Register } from "./command.ts";
import { registerApprovalCommands } from "./commands/approvals.ts";
import { registerChangeCommands } from "./commands/changes.ts";
import { registerCheckCommands } from "./commands/check.ts";
import { registerLiveCommands } from "./commands/live.ts";
import { registerPolicyCommands } from "./commands/policy.ts";
import { registerRecordCommands } from "./commands/record.ts";
import { registerRunCommand } from "./commands/run.ts";
import { registerRunsCommands } from "./commands/runs.ts";
import { say } from "./output.ts";
import { reportError } from "./report.ts";

const OTHER_COMMANDS: Register[] = [
  registerChangeCommands,
  registerRecordCommands,
  registerRunsCommands,
  registerPolicyCommands,
  registerCheckCommands,
  // After the policy commands, which it adds one to.
  registerLiveCommands,
  registerApprovalCommands,
];

/** Runs the command line and sets `process.exitCode`. */
export async function main(args: string[]): Promise<void> {
  try {
    const host = currentHost();
    const program = new Command("cordon")
      .description("Runs untrusted code in a sandbox, and hands back a diff.")
      .version(VERSION)
      .enablePositionalOptions()
      .exitOverride()
      .hook("preAction", () => tidyUp(host));
    registerRunCommand(program, host);
    // Every millisecond of `run` counts.
    if (args[0] !== "run") for (const register of OTHER_COMMANDS) register(program, host);
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    process.exitCode = error instanceof CommanderError ? error.exitCode && EXIT_CORDON_FAILED : reportError(error);
  }
}

/** Every command first deals with what a killed one left. */
async function tidyUp(host: HostContext): Promise<void> {
  await sweepLeftovers(new RunStore(host.stateDir)).catch(reportError);
  say(...(await recoverApplies(host.stateDir)));
}
