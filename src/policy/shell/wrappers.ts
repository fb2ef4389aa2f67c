import { baseName, SHELL } from "../rules/exec.ts";
import { known, unknown, type Word } from "./words.ts";

/** What a command goes on to run: another command, shell text, or the shell text on its standard input. */
export type Inner = { argv: Word[] } | { script: Word } | { readsInput: true };

/** A program that runs the command which follows its options. */
interface Wrapper {
  /** Letters of the short options that take no value, and of those that take one. Any other makes the rest unknown. */
  flags?: string;
  valued?: string;
  /** The same for long options, with spaces between them. */
  longFlags?: string;
  longValued?: string;
  /** How many operands come before the command. */
  operands?: number;
  takesAssignments?: boolean;
}

const WRAPPERS = new Map<string, Wrapper>(
  Object.entries({
    builtin: {},
    busybox: {},
    chrt: { flags: "abdfiorRv", operands: 1 },
    command: { flags: "p" },
    doas: { flags: "n", valued: "u" },
    env: {
      flags: "i0v",
      valued: "uC",
      longFlags: "ignore-environment null debug",
      longValued: "unset chdir",
      takesAssignments: true,
    },
    exec: { flags: "cl", valued: "a" },
    flock: {
      flags: "sxenoF",
      valued: "wE",
      longFlags: "shared exclusive nonblock",
      longValued: "timeout",
      operands: 1,
    },
    ionice: { flags: "t", valued: "cn" },
    nice: { flags: "0123456789", valued: "n", longValued: "adjustment" },
    nohup: {},
    setsid: { flags: "cfw", longFlags: "ctty fork wait" },
    stdbuf: { valued: "ioe", longValued: "input output error" },
    sudo: {
      flags: "AbEHknPS",
      valued: "CDghpRTu",
      longFlags: "preserve-env set-home non-interactive",
      longValued: "user group chdir",
      takesAssignments: true,
    },
    taskset: { flags: "ac", operands: 1 },
    time: { flags: "apqv", valued: "fo", longFlags: "portability verbose", longValued: "format output" },
    timeout: {
      flags: "v",
      valued: "ks",
      longFlags: "foreground preserve-status verbose",
      longValued: "kill-after signal",
      operands: 1,
    },
    xargs: {
      flags: "0oprtx",
      valued: "adEILnPs",
      longFlags: "null no-run-if-empty verbose",
      longValued: "arg-file delimiter max-args max-procs max-chars",
    },
  }),
);

const FIND_ACTION = /^-(exec|ok)(dir)?$/;
const STANDARD_INPUT = /^\/(dev\/stdin|(dev|proc\/self)\/fd\/\d+)$/;

export function innerCommands([name, ...args]: Word[]): Inner[] {
  const program = name?.isKnown ? baseName(name.text) : "";
  if (SHELL.test(program)) return shellInput(args);
  if (program === "find") return findActions(args);
  if (program === "eval") return [{ script: joined(withoutDashes(args)) }];
  if (program === "trap") return trapAction(withoutDashes(args));
  if (program === "source" || program === ".") return scriptFile(withoutDashes(args), true);
  // These change what later words mean.
  if (/^(alias|hash|enable)$/.test(program) && args.length > 0) return [{ argv: [unknown(`(after ${program})`)] }];
  if (program === "command" && /^-p?[vV]$/.test(args[0]?.text ?? "")) return [];
  const wrapper = WRAPPERS.get(program);
  if (!wrapper) return [];
  const { argv, values } = unwrap(wrapper, args);
  if (argv.length === 0) return [];
  if (program === "flock" && /^(-c|--command)$/.test(argv[0]?.text ?? "")) return [{ script: joined(argv.slice(1)) }];
  if (program === "xargs") return [{ argv: withInput(argv, values.get("I")) }];
  const calledAs = program === "exec" ? values.get("a") : undefined;
  return calledAs === undefined ? [{ argv }] : [{ argv }, { argv: [known(calledAs), ...argv.slice(1)] }];
}

/** Whether a command runs, or lets later ones run, in another folder. */
export function changesFolder([name, ...args]: Word[]): boolean {
  const program = baseName(name?.text ?? "");
  if (program === "find") return args.some(({ text }) => text === "-execdir" || text === "-okdir");
  if (program === "env" || program === "sudo") return args.some(({ text }) => /^(-\w*[CD]|--chdir)/.test(text));
  return /^(cd|pushd|popd|source|\.)$/.test(program);
}

function unwrap(wrapper: Wrapper, args: Word[]): { argv: Word[]; values: Map<string, string> } {
  const values = new Map<string, string>();
  const giveUp = (): ReturnType<typeof unwrap> => ({ argv: [unknown(joined(args).text)], values });
  let index = 0;
  for (; args[index]?.text.startsWith("-"); index++) {
    const text = args[index]?.text ?? "";
    if (text === "--") {
      index++;
      break;
    }
    if (text === "--help" || text === "--version") return { argv: [], values };
    const option = readOption(wrapper, text);
    if (!option) return giveUp();
    if (option.name) values.set(option.name, option.value ?? args[++index]?.text ?? "");
  }
  index += wrapper.operands ?? 0;
  while (wrapper.takesAssignments && args[index]?.text.includes("=")) index++;
  // An expansion can turn into any number of words, so the command could start anywhere after it.
  return args.slice(0, index).every((word) => word.isKnown) ? { argv: args.slice(index), values } : giveUp();
}

/** `name` is set for an option that takes a value, and `value` if that is in the same word. */
function readOption(wrapper: Wrapper, text: string): { name?: string; value?: string } | undefined {
  const [, name, value] = /^--([^=]+)(?:=(.*))?$/s.exec(text) ?? [];
  if (name !== undefined) {
    if (wrapper.longValued?.split(" ").includes(name)) return { name, value };
    return wrapper.longFlags?.split(" ").includes(name) ? {} : undefined;
  }
  for (let index = 1; index < text.length; index++) {
    const letter = text.charAt(index);
    if (wrapper.valued?.includes(letter)) return { name: letter, value: text.slice(index + 1) || undefined };
    if (!wrapper.flags?.includes(letter)) return undefined;
  }
  return {};
}

function shellInput(args: Word[]): Inner[] {
  let letters = "";
  let index = 0;
  for (; /^[-+]/.test(args[index]?.text ?? ""); index++) {
    const text = args[index]?.text ?? "";
    if (text === "--version" || text === "--help") return [];
    if (text === "--" || text === "-") {
      index++;
      break;
    }
    if (text.startsWith("--")) index += Number(text === "--rcfile" || text === "--init-file");
    else {
      letters += text;
      index += text.replace(/[^oO]/g, "").length;
    }
  }
  if (args.slice(0, index).some((word) => !word.isKnown)) return [{ script: joined(args) }];
  const operands = args.slice(index);
  if (letters.includes("c")) return operands[0] ? [{ script: operands[0] }] : [];
  return letters.includes("s") || operands.length === 0 ? [{ readsInput: true }] : scriptFile(operands, false);
}

/** A script's file is not read, any more than a program's is. A shell's own command line names it already. */
function scriptFile(argv: Word[], isSourced: boolean): Inner[] {
  const [file] = argv;
  if (file && STANDARD_INPUT.test(file.text)) return [{ readsInput: true }];
  return file && (isSourced || !file.isKnown) ? [{ argv }] : [];
}

function trapAction(args: Word[]): Inner[] {
  const [action] = args;
  return action && (!action.isKnown || (args.length > 1 && !action.text.startsWith("-"))) ? [{ script: action }] : [];
}

function findActions(args: Word[]): Inner[] {
  const found: Inner[] = [];
  let argv: Word[] | undefined;
  for (const word of args) {
    if (!argv) {
      if (FIND_ACTION.test(word.text)) {
        argv = [];
        found.push({ argv });
      }
    } else if (word.text === ";" || (word.text === "+" && argv.at(-1)?.text === "{}")) argv = undefined;
    else argv.push(word.text.includes("{}") ? unknown(word.text) : word);
  }
  // An expansion can hold an action of its own.
  return args.every((word) => word.isKnown) ? found : [...found, { argv: [unknown("(an action of find)")] }];
}

function withInput(argv: Word[], placeholder: string | undefined): Word[] {
  if (placeholder === undefined) return [...argv, unknown("(input)")];
  return argv.map((word) => (word.text.includes(placeholder) ? unknown(word.text) : word));
}

function withoutDashes(args: Word[]): Word[] {
  return args[0]?.text === "--" ? args.slice(1) : args;
}

function joined(words: Word[]): Word {
  return { text: words.map((word) => word.text).join(" "), isKnown: words.every((word) => word.isKnown) };
}
