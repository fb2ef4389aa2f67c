// Answers a shell's script, from the commands' own definitions.
import type { Command, Option } from "commander";
import type { HostContext } from "../../core/host-context.ts";
import { printable } from "../../core/text.ts";
import { subcommandOf } from "../help/index.ts";
import { stdout } from "../output.ts";
import { createProgram } from "../program.ts";
import { type Candidate, type Offer, offering, valuesFor } from "./values.ts";

/** What no shell needs quoted. Nothing else is offered. */
const PLAIN_WORD = /^[\w.=-]+$/;
const FILES: Offer = { kind: "files", candidates: [] };

/** Where the words before the cursor have led. */
interface Place {
  command: Command;
  path: string[];
  operands: string[];
  /** The flag whose value comes next. */
  awaiting?: Option;
  isPastDashes: boolean;
}

/** `words` are those after `cordon`, and the last is the one at the cursor. */
export function printCompletions(host: HostContext, words: string[]): void {
  const { kind, candidates } = complete(host, words);
  const lines = candidates.map(([word, about = ""]) => `${word}\t${printable(about.replace(/\s+/g, " "))}\n`);
  stdout().write(`${kind}\n${lines.join("")}`);
}

export function complete(host: HostContext, words: string[]): Offer {
  const current = words.at(-1) ?? "";
  const { kind, candidates } = offerAt(host, follow(createProgram(host), words.slice(0, -1)), current);
  const fitting = candidates.filter(([word]) => word.startsWith(current) && PLAIN_WORD.test(word));
  const once = fitting.filter(([word], index) => fitting.findIndex(([other]) => other === word) === index);
  return { kind: kind === "programs" && current.includes("/") ? "files" : kind, candidates: once };
}

function follow(program: Command, words: string[]): Place {
  const place: Place = { command: program, path: [], operands: [], isPastDashes: false };
  for (const word of words) {
    const below = place.operands.length === 0 ? subcommandOf(place.command, word) : undefined;
    if (place.awaiting) place.awaiting = undefined;
    else if (word === "--" && !place.isPastDashes) place.isPastDashes = true;
    else if (word.startsWith("-") && takesFlags(place)) place.awaiting = valuedFlag(place.command, word);
    else if (below) Object.assign(place, { command: below, path: [...place.path, below.name()] });
    else place.operands.push(word);
  }
  return place;
}

/** A command that runs another leaves it all that follows the first operand. */
function takesFlags({ command, operands, isPastDashes }: Place): boolean {
  return !isPastDashes && !(operands.length > 0 && command.registeredArguments.at(-1)?.name() === "command");
}

function valuedFlag(command: Command, word: string): Option | undefined {
  return command.options.find((option) => option.required && [option.long, option.short].includes(word));
}

function offerAt(host: HostContext, place: Place, current: string): Offer {
  if (place.awaiting) return valuesOfFlag(host, place, place.awaiting);
  if (!current.startsWith("-") || !takesFlags(place)) return operandsAt(host, place);
  const [, flag] = /^(--[^=]+)=/.exec(current) ?? [];
  const option = flag === undefined ? undefined : valuedFlag(place.command, flag);
  if (option) {
    const { kind, candidates } = valuesOfFlag(host, place, option);
    return { kind, candidates: candidates.map(([word, about]) => [`${flag}=${word}`, about]) };
  }
  const options = place.command.createHelp().visibleOptions(place.command);
  return { kind: "words", candidates: options.map(({ long = "", description }) => [long, description]) };
}

function valuesOfFlag(host: HostContext, { path }: Place, { argChoices, long, flags }: Option): Offer {
  if (argChoices) return offering(argChoices);
  return valuesFor(host, { command: path.join(" "), flag: long, placeholder: /<(.*)>/.exec(flags)?.[1] ?? "" });
}

function operandsAt(host: HostContext, { command, path, operands, isPastDashes }: Place): Offer {
  if (command.commands.length > 0) return subcommands(operands.length === 0 ? command : undefined);
  if (command.name() === "help") {
    return subcommands(operands.reduce((at, word) => at && subcommandOf(at, word), command.parent ?? undefined));
  }
  const values = (placeholder: string): Offer => valuesFor(host, { command: path.join(" "), placeholder });
  // These commands read their operands themselves, and say so in their usage.
  const afterDashes = /-- ([A-Z]+)\.\.\./.exec(command.usage())?.[1];
  if (afterDashes && isPastDashes)
    return operands.length > 0 && afterDashes === "COMMAND" ? FILES : values(afterDashes);
  if (command.usage().startsWith("[RUN]") && operands.length === 0) return values("run");

  const declared = command.registeredArguments;
  const argument = declared[operands.length] ?? declared.find(({ variadic }) => variadic);
  if (argument?.name() === "command" && operands.length >= declared.length) return FILES;
  return argument?.argChoices ? offering(argument.argChoices) : values(argument?.name() ?? "");
}

function subcommands(command: Command | undefined): Offer {
  return {
    kind: "words",
    candidates: command?.commands.map((one): Candidate => [one.name(), one.description()]) ?? [],
  };
}
