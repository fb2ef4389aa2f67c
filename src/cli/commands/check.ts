import type { Command } from "commander";
import type { Register } from "../command.ts";
import { collect, RUN_OR_LATEST } from "../command.ts";
import type { CheckOptions } from "./check-action.ts";
import type { ReplayOptions } from "./replay.ts";

/** The commands that try a policy without running anything. */
export const registerCheckCommands: Register = (program, host) => {
  withPolicyFlags(program.command("check"))
    .description("judge one action as a run would (exit 0 allow, 1 deny, 2 ask), or validate the policy")
    .usage("[options] [HOST:PORT | METHOD URL | -- COMMAND...]")
    .argument("[action...]")
    .option("--policy <file>", "use this file instead of the project's cordon.yaml")
    .option("--server <name>", "judge it as that MCP server's own connection or request")
    .option("--no-writes", "refuse the policy if one of its capabilities can write")
    .action(async (words: string[], options: CheckOptions): Promise<void> => {
      // The parser drops the dashes, but they tell a command from a host.
      const dashes = program.args.indexOf("--");
      const command = dashes < 0 ? undefined : program.args.slice(dashes + 1);
      await (await import("./check-action.ts")).check(host, { words, command }, options);
    });

  program
    .command("learn")
    .description("print the narrowest policy that covers a run")
    .argument("[run]", RUN_OR_LATEST)
    .option("--json", "print JSON")
    .action(async (run: string | undefined, options: { json?: boolean }): Promise<void> => {
      await (await import("./learn.ts")).learn(host, run, options);
    });

  withPolicyFlags(program.command("replay"))
    .description("list the past decisions that another policy would change")
    .argument("[runs...]", `each is ${RUN_OR_LATEST}`)
    .requiredOption("--policy <file>", "the policy to try")
    .action(async (runs: string[], options: ReplayOptions): Promise<void> => {
      await (await import("./replay.ts")).replay(host, runs, options);
    });
};

function withPolicyFlags(command: Command): Command {
  return command
    .option("--profile <name>", "coding, text or production")
    .option("--allow <host[:port]|preset>", "allow a destination (repeatable)", collect)
    .option("--json", "print JSON");
}
