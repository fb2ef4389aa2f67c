import type { Command } from "commander";
import { CordonError } from "../../core/errors.ts";
import { stdout } from "../output.ts";
import { EXAMPLES, type Example } from "./examples.ts";

/** The top-level help, in the order that a newcomer needs it. */
export const GROUPS: Record<string, string[]> = {
  "Start here:": ["run", "diff", "apply", "undo", "why", "doctor"],
  "Past runs:": ["ls", "report", "ui", "log", "blame", "verify", "receipt", "export", "rm", "prune"],
  "Live runs:": ["exec", "allow", "stop", "approvals", "approve", "deny", "grants", "revoke", "delegate"],
  "Policy:": ["init", "trust", "policy", "check", "learn", "replay"],
  "Agents outside a sandbox:": ["mcp", "hook"],
  "Servers and clusters:": ["serve", "token", "broker", "worker"],
  "This command:": ["completion", "help"],
};
const COLUMNS = 80;

export function subcommandOf(command: Command, word: string): Command | undefined {
  return command.commands.find((one) => one.name() === word || one.aliases().includes(word));
}

/** A command and all below it, each by the words after `cordon`. */
export function commandsByPath(command: Command, path: string = ""): [string, Command][] {
  return [[path, command], ...command.commands.flatMap((one) => commandsByPath(one, `${path} ${one.name()}`.trim()))];
}

/** Adds `cordon help`, the groups and the examples to a program that has all of its other commands. */
export function addHelp(program: Command): void {
  program
    .command("help")
    .description("show a command's options and examples")
    .argument("[subcommand...]")
    .action((words: string[]) => commandAt(program, words).outputHelp());

  const order = Object.values(GROUPS).flat();
  (program.commands as Command[]).sort((a, b) => order.indexOf(a.name()) - order.indexOf(b.name()));
  for (const [heading, names] of Object.entries(GROUPS)) {
    for (const name of names) subcommandOf(program, name)?.helpGroup(heading);
  }
  program.configureHelp({ subcommandTerm: (command) => command.name() });
  for (const [path, command] of commandsByPath(program)) {
    command.configureOutput({ writeOut: (text) => void stdout().write(text) });
    command.helpCommand(false).addHelpText("after", () => exampleText(EXAMPLES[path] ?? []));
  }
}

function commandAt(command: Command, [word, ...rest]: string[]): Command {
  if (word === undefined || command.commands.length === 0) return command;
  const below = subcommandOf(command, word);
  if (below) return commandAt(below, rest);
  const remedy = `List them with: cordon help${command.parent ? ` ${command.name()}` : ""}`;
  throw new CordonError(`There is no command "${word}".`, { remedy });
}

function exampleText(examples: Example[]): string {
  const width = Math.max(...examples.map(([line]) => line.length));
  const beside = examples.map(([line, about]) => `  ${line.padEnd(width)}  # ${about}`);
  const above = examples.map(([line, about]) => `  # ${about}\n  ${line}`);
  return `\nExamples:\n${(beside.every((line) => line.length <= COLUMNS) ? beside : above).join("\n")}`;
}
