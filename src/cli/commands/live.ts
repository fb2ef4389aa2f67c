import type { Register } from "../command.ts";
import { collect } from "../command.ts";

export const registerLiveCommands: Register = (program, host) => {
  const actions = (): Promise<typeof import("./live-actions.ts")> => import("./live-actions.ts");
  program
    .command("exec")
    .description("run another command in a live run, or a shell if none is given")
    .argument("<run>")
    .argument("[command...]")
    .option("--grant <id>", "run it in a container of its own that holds only this grant (repeatable)", collect)
    .passThroughOptions()
    .action(async (run: string, command: string[], flags: { grant?: string[] }) => {
      process.exitCode = await (await actions()).execCommand(
        host,
        run,
        command[0] === "--" ? command.slice(1) : command,
        flags.grant,
      );
    });
  program
    .command("allow")
    .description("let a live run reach one more destination")
    .usage("[run] <entry>")
    .argument("<run-or-entry>")
    .argument("[entry]", "HOST[:PORT], localhost:PORT or the preset npm")
    .action(async (first: string, second: string | undefined) =>
      (await actions()).allowCommand(host, second === undefined ? undefined : first, second ?? first),
    );
  program
    .command("stop")
    .description("end a live run, and keep its changes")
    .argument("[run]")
    .action(async (run: string | undefined) => (await actions()).stopCommand(host, run));
  program.commands
    .find((command) => command.name() === "policy")
    ?.command("reload")
    .description("apply the edited policy to a live run")
    .argument("[run]")
    .action(async (run: string | undefined) => {
      process.exitCode = await (await actions()).reloadCommand(host, run);
    });
};
