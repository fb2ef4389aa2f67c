import { Command, CommanderError } from "commander";
import { CordonError, EXIT_CORDON_FAILED, errorCode, errorMessage } from "../core/errors.ts";
import { VERSION } from "../core/version.ts";
import { currentHost } from "../run/host-context.ts";
import type { Register } from "./command.ts";
import { registerChangeCommands } from "./commands/changes.ts";
import { registerPolicyCommands } from "./commands/policy.ts";
import { registerRecordCommands } from "./commands/record.ts";
import { say } from "./output.ts";

const COMMANDS: Register[] = [registerChangeCommands, registerRecordCommands, registerPolicyCommands];

/** Runs the command line and sets `process.exitCode`. */
export async function main(args: string[]): Promise<void> {
  try {
    const host = currentHost();
    const program = new Command("cordon")
      .description("Runs untrusted code in a sandbox, and hands back a diff.")
      .version(VERSION)
      .enablePositionalOptions()
      .exitOverride();
    for (const register of COMMANDS) register(program, host);
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    process.exitCode = report(error);
  }
}

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT_CORDON_FAILED;
  if (error instanceof CordonError) {
    say(...error.message.split("\n"), ...(error.remedy?.split("\n") ?? []));
    return error.exitCode;
  }
  const isBug = error instanceof Error && errorCode(error) === undefined;
  say(...((isBug && error.stack) || errorMessage(error)).split("\n"));
  return EXIT_CORDON_FAILED;
}
