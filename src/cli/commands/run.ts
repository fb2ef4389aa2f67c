import { Option } from "commander";
import type { Register } from "../command.ts";
import type { RunFlags } from "./run-command.ts";

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export const registerRunCommand: Register = (program, host) => {
  program
    .command("run")
    .description("run a command in a sandbox, or a shell if none is given")
    .argument("[command...]")
    .passThroughOptions()
    .option("--policy <file>", "the policy file, instead of the project's cordon.yaml")
    .option("--profile <name>", "coding, or text for a read-only project with no network")
    .option("--isolation <kind>", "container")
    .option("--image <ref>", "host")
    .option("--name <name>", "a name to use in place of the run's id")
    .option("--allow <entry>", "allow HOST[:PORT], localhost:PORT or the preset npm (repeatable)", collect)
    .option(
      "--publish <ports>",
      "[HOSTPORT:]PORT: reach a server inside from the host's loopback (repeatable)",
      collect,
    )
    .option("--env <variable>", "NAME passes a variable in, NAME=VALUE sets one (repeatable)", collect)
    .option("--timeout <time>", "end the run after this long, such as 10m")
    .option("--from <run>", "start from that run's staged changes and HOME")
    .addOption(new Option("--continue", "the same, from this project's latest run").conflicts("from"))
    .option("--apply", "apply the changes if the command succeeds")
    .option("--quiet", "print no summary")
    .action(async (argv: string[], flags: RunFlags) => {
      process.exitCode = await (await import("./run-command.ts")).runCommand(host, argv, flags);
    });
};
