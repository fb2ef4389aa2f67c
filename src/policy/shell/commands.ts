import { type Command, forEachChild, parse, type Redirection, type SyntaxNode } from "unbash";
import { CordonError } from "../../core/errors.ts";
import { isFixed, known, unknown, type Word, wordOf } from "./words.ts";
import { changesFolder, innerCommands } from "./wrappers.ts";

/** What a command line could run, whichever way its conditions go. */
export interface CommandLine {
  commands: Word[][];
  /** Some of them may run in another folder than the one that the line starts in. */
  changesFolder: boolean;
}

/** The shell does these itself, and no program has their name. */
const ONLY_BUILTINS = new Set(
  `. : alias bg break builtin cd command continue declare dirs disown enable eval exec exit export fg getopts hash jobs let
  local mapfile popd pushd read readarray readonly return set shift shopt source trap type typeset ulimit umask unalias
  unset wait`.split(/\s+/),
);
const DEEPEST_WRAPPING = 32;
const UNKNOWN_INPUT = unknown("(standard input)");

/** Throws a `CordonError` if the text, or shell text within it, does not parse. */
export function commandsInText(text: string): CommandLine {
  const line: CommandLine = { commands: [], changesFolder: false };
  addScript(line, known(text), 0);
  return line;
}

export function commandsInArgv(argv: string[]): CommandLine {
  const line: CommandLine = { commands: [], changesFolder: false };
  addCommand(line, argv.map(known), UNKNOWN_INPUT, 0, false);
  return line;
}

function addScript(line: CommandLine, script: Word, depth: number): void {
  if (!script.isKnown) {
    line.commands.push([script]);
    return;
  }
  // No recursion, since the text chooses the tree's depth.
  const pending: SyntaxNode[] = [parse(script.text)];
  for (let node = pending.pop(); node; node = pending.pop()) {
    refuseIfBroken(node);
    if (node.type === "Command" && node.name) addCommand(line, wordsOf(node), inputOf(node.redirects), depth, true);
    const children: SyntaxNode[] = [];
    forEachChild(node, (child) => children.push(child));
    for (const child of children.reverse()) pending.push(child);
  }
}

function addCommand(line: CommandLine, argv: Word[], input: Word, depth: number, isInShell: boolean): void {
  const [name] = argv;
  if (!name) return;
  if (depth > DEEPEST_WRAPPING) throw unparsable("commands are nested too deeply");
  if (!(isInShell && ONLY_BUILTINS.has(name.text))) line.commands.push(argv);
  line.changesFolder ||= changesFolder(argv);
  for (const inner of innerCommands(argv)) {
    if ("argv" in inner) addCommand(line, inner.argv, input, depth + 1, /^(command|builtin)$/.test(name.text));
    else addScript(line, "script" in inner ? inner.script : input, depth + 1);
  }
}

/** Each substitution keeps its own errors, so the root's are not enough. */
function refuseIfBroken(node: SyntaxNode): void {
  const [error] = (node.type === "Script" && node.errors) || [];
  if (error) throw unparsable(error.message);
  const isSubstitution = /^((Arithmetic)?CommandExpansion|ProcessSubstitution)$/.test(node.type);
  if (isSubstitution && !("script" in node && node.script)) throw unparsable("a substitution cannot be read");
}

function wordsOf({ name, args }: Command): Word[] {
  return [name ?? [], args].flat().map((word) => (word.type === "Word" ? wordOf(word) : unknown(word.text)));
}

/** The text that a here-document or here-string gives a command. */
function inputOf(redirects: readonly Redirection[]): Word {
  const inputs = redirects.filter(({ operator }) => operator.startsWith("<"));
  const [only] = inputs;
  if (!only || inputs.length > 1 || only.descriptor) return UNKNOWN_INPUT;
  if (only.type === "HereString" && only.target) return wordOf(only.target);
  if (only.type !== "HereDoc") return UNKNOWN_INPUT;
  const text = only.operator === "<<-" ? only.body.text.replace(/^\t+/gm, "") : only.body.text;
  if (only.delimiter?.quoted) return known(text);
  if (!(only.body.parts ?? []).every(isFixed)) return UNKNOWN_INPUT;
  return known(text.replace(/\\([$`\\])|\\\n/g, "$1"));
}

function unparsable(cause: string): CordonError {
  return new CordonError(`The shell text does not parse: ${cause}.`, {
    remedy: "Correct it, or give the program and its arguments as separate words.",
  });
}
