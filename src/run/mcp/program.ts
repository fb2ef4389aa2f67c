import { basename, join, relative, resolve } from "node:path";
import { isFile, isWithin, realOrSame } from "../../core/files.ts";
import type { StdioServer } from "../../core/mcp.ts";
import { ORIGINAL_PROJECT } from "../../core/tree.ts";
import type { Apart } from "../../sandbox/container/apart.ts";

const INTERPRETER = /^(node(js)?|bun|deno|tsx|ts-node|python[\d.]*|ruby|perl|php|java|(ba|da|z)?sh)$/;
const SCRIPT = /\.([cm]?[jt]sx?|pyz?|rb|pl|php|jar|sh)$/;

/** These go by the settings and scripts that they find in the working folder. */
const PROJECT_RUNNER =
  /^(npm|pnp[mx]|yarn|bunx?|deno|tsx|ts-node|uv|poetry|pipenv|pdm|cargo|go|make|just|bundle|mvn|gradle|env)$/;

export interface Launch {
  argv: string[];
  env: Record<string, string>;
}

/** How its container is shown the project as the host has it. One that holds nothing has nothing to lose. */
export function originalFor(server: StdioServer): Apart["original"] {
  if (server.project === "original") return "instead";
  return holdsSomething(server) ? "beside" : undefined;
}

export function holdsSomething({ allow, capabilities, passEnv, env }: StdioServer): boolean {
  return [allow, capabilities, passEnv, Object.keys(env)].some((list) => list.length > 0);
}

/** For the person, if a server that holds something is started in a way that `fromOriginal` cannot make safe. */
export function noteOnLaunch(server: StdioServer, project: string, searchPath: string = ""): string | undefined {
  if (originalFor(server) !== "beside") return undefined;
  const [program = "", ...args] = server.command;
  const name = basename(program);
  const file = (program.includes("/") ? [""] : searchPath.split(":"))
    .map((folder) => resolve(project, folder, program))
    .find(isFile);
  // Its scripts and editable packages name the project by its absolute path.
  const isInVirtualenv = file !== undefined && isWithin(file, project) && isFile(join(file, "../../pyvenv.cfg"));
  const isShellText = /^(ba|da|z)?sh$/.test(name) && args.some((word) => /^-\w*c$/.test(word));
  if (!isInVirtualenv && !isShellText && !PROJECT_RUNNER.test(name)) return undefined;
  return `${server.rule} holds what the agent does not, and ${name} can run code that the agent writes. To prevent that, give it "project: original".`;
}

/** Whether the working folder has a say in what code a command runs. */
export function runsWorkspaceCode([program = "", ...args]: string[]): boolean {
  const name = basename(program);
  const isRelative = (word: string): boolean => !word.startsWith("/");
  if ((program.includes("/") && isRelative(program)) || PROJECT_RUNNER.test(name) || /^(npx|uvx)$/.test(name))
    return true;
  // An option can load code as well, so the script must come first.
  return INTERPRETER.test(name) && isRelative(args[0] ?? "");
}

/**
 * The same launch, taking its program, its script and their packages from `ORIGINAL_PROJECT`. `base` is where the
 * host has the files that the sandbox sees at `project`.
 */
export function fromOriginal({ argv, env }: Launch, project: string, base: string = project): Launch {
  const onHost = (word: string): string => {
    const path = resolve(project, word);
    return isWithin(path, project) ? join(base, relative(project, path)) : path;
  };
  const moved = (word: string): string => {
    const path = onHost(word);
    // A link with an absolute target would lead back to the staged files.
    const inProject = [realOrSame(path), path].find((one) => isWithin(one, base));
    return inProject === undefined ? word : join(ORIGINAL_PROJECT, relative(base, inProject));
  };
  const [program = "", ...args] = argv;
  const name = basename(program);
  const files = args.map((word) => (word.startsWith("-") ? false : isFile(onHost(word))));
  const named = args.findIndex((word, index) => files[index] && SCRIPT.test(word));
  // Also where the original has no such file, since the agent could write one.
  const isFirst = args[0]?.startsWith("-") === false && name !== "java" && !PROJECT_RUNNER.test(name);
  const found = named < 0 ? files.indexOf(true) : named;
  const script = INTERPRETER.test(name) ? (isFirst ? 0 : found) : -1;
  return {
    argv: [
      program.includes("/") ? moved(program) : program,
      // Or npx would read the staged .npmrc, and prefer a package of that name in the staged node_modules.
      ...(name === "npx" ? ["--prefix", ORIGINAL_PROJECT] : []),
      ...args.map((word, index) => (index === script ? moved(word) : word)),
    ],
    env: {
      ...env,
      PATH: (env.PATH ?? "").split(":").map(moved).join(":"),
      // Or `python -m` would look in the working folder first.
      ...(name.startsWith("python") && args.includes("-m") && { PYTHONSAFEPATH: "1", PYTHONPATH: ORIGINAL_PROJECT }),
    },
  };
}
