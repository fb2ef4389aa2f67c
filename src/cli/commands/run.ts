import { Command, Option } from "commander";
import type { Register } from "../command.ts";
import { RUN_FLAGS, type RunFlags, STARTING_POINTS } from "../run-flags.ts";

/** `cordon run` without its action. */
export function runSyntax(): Command {
  const command = new Command("run")
    .description("run a command in a sandbox, or a shell if none is given")
    .argument("[command...]")
    .passThroughOptions()
    .exitOverride();
  for (const [name, { value, isRepeatable, help }] of Object.entries(RUN_FLAGS)) {
    const option = new Option(
      value ? `--${name} <${value}>` : `--${name}`,
      isRepeatable ? `${help} (repeatable)` : help,
    );
    if (isRepeatable) option.argParser((item, earlier: string[] = []) => [...earlier, item]);
    command.addOption(
      STARTING_POINTS.includes(name) ? option.conflicts(STARTING_POINTS.filter((other) => other !== name)) : option,
    );
  }
  return command;
}

export const registerRunCommand: Register = (program, host) => {
  program.addCommand(
    runSyntax().action(async (argv: string[], flags: RunFlags) => {
      process.exitCode = await (await import("./run-command.ts")).runCommand(host, argv, flags);
    }),
  );
};
