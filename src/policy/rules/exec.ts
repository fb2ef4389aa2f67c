import type { ExecAction } from "../../core/decision.ts";

/** A program that runs the script or module which its arguments name. */
interface Interpreter {
  name: RegExp;
  /** Options whose value is the next argument. */
  takesValue: RegExp;
  /** Options after which no script is named. */
  inline?: RegExp;
}

export const SHELL = /^(sh|bash|dash|ash|ksh|zsh)$/;
const PYTHON = /^(python|pypy)[\d.]*$/;

const INTERPRETERS: Interpreter[] = [
  {
    name: /^(node|nodejs)$/,
    takesValue: /^(-r|-C|--(require|import|(experimental-)?loader|conditions|env-file|title|disable-warning))$/,
    inline: /^(-e|-p|-pe|-c|--(eval|print|check)(=.*)?)$/s,
  },
  { name: PYTHON, takesValue: /^-[a-zA-Z]*[WX]$/, inline: /^-[bBdEiIOPqsSuvx]*c/ },
  { name: SHELL, takesValue: /^([-+][a-zA-Z]*[oO]|--(rcfile|init-file))$/, inline: /^-[a-zA-Z]*[cs]/ },
  { name: /^(perl|ruby)[\d.]*$/, takesValue: /^-[Ir]$/, inline: /^-[alnpw]*[eE]/ },
  { name: /^(busybox|toybox|ld-(linux|musl)[\w.-]*|ld\.so)$/, takesValue: /^--(library-path|preload|argv0|audit)$/ },
];

/** Files and versioned names, by the name that people know the program by. */
const USUAL_NAMES: [spelling: RegExp, name: string][] = [
  [/^(npm|npx)(-cli)?\.js$/, "$1"],
  [/^(yarn|pnpm|pnpx)(-[\d.]+)?\.[cm]?js$/, "$1"],
  [/^(python|pip)(\d)\.\d+$/, "$1$2"],
  [/^(python|pip)\d$/, "$1"],
  [/^(pip)\.__main__$/, "$1"],
  [/^nodejs$/, "node"],
];

const MOST_INTERPRETERS = 4;

/**
 * Each reading of one `execve`, the literal one first. A rule that matches any of them holds. The others are what the
 * program calls itself, the script or module that an interpreter is given, and the usual names of these.
 */
export function execActions(path: string, argv: string[], cwd: string): ExecAction[] {
  const args = argv.slice(1);
  // A login shell gets a dash before its name.
  const called = baseName(argv[0] ?? "").replace(/^-/, "");
  const actions = readings(path, args, cwd, 0);
  if (called !== "" && called !== baseName(path)) actions.push(...readings(called, args, cwd, 0));
  // The arguments of every reading end alike, so their number tells them apart.
  return actions.filter(
    (action, index) =>
      index ===
      actions.findIndex((other) => other.program === action.program && other.args.length === action.args.length),
  );
}

/** The same, for an action that was written out or recorded. */
export function readingsOfExec({ program, args, cwd }: ExecAction): ExecAction[] {
  return execActions(program, [program, ...args], cwd);
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

function readings(path: string, args: string[], cwd: string, depth: number): ExecAction[] {
  const program = baseName(path);
  const names = [program];
  for (const [spelling, name] of USUAL_NAMES) {
    const last = names.at(-1) ?? program;
    if (spelling.test(last)) names.push(last.replace(spelling, name));
  }
  const actions = names.map((name): ExecAction => ({ on: "exec", program: name, args, cwd }));
  if (/^git-./.test(program)) actions.push({ on: "exec", program: "git", args: [program.slice(4), ...args], cwd });
  const script = depth < MOST_INTERPRETERS ? scriptOf(program, args) : undefined;
  return script ? [...actions, ...readings(script.path, script.args, cwd, depth + 1)] : actions;
}

function scriptOf(program: string, args: string[]): { path: string; args: string[] } | undefined {
  const interpreter = INTERPRETERS.find(({ name }) => name.test(program));
  if (!interpreter) return undefined;
  const at = (index: number, path: string | undefined = args[index]): ReturnType<typeof scriptOf> =>
    path && baseName(path) ? { path, args: args.slice(index + 1) } : undefined;
  for (let index = 0; index < args.length; index++) {
    const argument = args[index] ?? "";
    const module = PYTHON.test(program) ? /^-[bBdEiIOPqsSuvx]*m(.*)$/s.exec(argument)?.[1] : undefined;
    if (module !== undefined) return module === "" ? at(index + 1) : at(index, module);
    if (argument === "--") return at(index + 1);
    if (argument === "-" || interpreter.inline?.test(argument)) return undefined;
    if (interpreter.takesValue.test(argument)) index++;
    else if (!/^[-+]/.test(argument)) return at(index);
  }
  return undefined;
}
