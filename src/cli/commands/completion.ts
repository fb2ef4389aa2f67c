import { Argument } from "commander";
import type { Register } from "../command.ts";
import { SCRIPTS } from "../completion/scripts.ts";
import { stdout } from "../output.ts";

export const registerCompletionCommand: Register = (program) => {
  program
    .command("completion")
    .description("print a script with which a shell completes commands, flags and runs")
    .addArgument(new Argument("<shell>").choices(Object.keys(SCRIPTS)))
    .action((shell: keyof typeof SCRIPTS) => void stdout().write(SCRIPTS[shell]));
};
