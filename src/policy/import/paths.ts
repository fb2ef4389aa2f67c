import { isAbsolute, join, relative, resolve } from "node:path";
import { expandHome, isWithin, realOrSame } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import { patternFault } from "../patterns.ts";
import type { Finding } from "./findings.ts";
import type { Settings } from "./settings.ts";

/** The names that sandbox-runtime keeps from being written, whatever its settings say. */
const ALWAYS_GUARDED = [
  ".gitconfig",
  ".gitmodules",
  ".bashrc",
  ".bash_profile",
  ".zshrc",
  ".zprofile",
  ".profile",
  ".ripgreprc",
  ".mcp.json",
  ".vscode/",
  ".idea/",
  "**/.claude/commands/",
  "**/.claude/agents/",
];
const STAGED = "can be changed inside, and a change reaches the project";

export interface ImportedPaths {
  isReadOnly: boolean;
  hide: string[];
  protect: string[];
  findings: Finding[];
}

interface Located {
  setting: string;
  text: string;
  /** Absolute, up to its first wildcard. */
  path: string;
  /** Whether the project, or a part of it, can be meant. */
  meetsProject: boolean;
  /** Set if a workspace pattern can say the same. */
  pattern?: string;
  isWholeProject: boolean;
}

/** Relative paths are read as if sandbox-runtime were started at the project's top. */
export function importPaths(
  { filesystem }: Settings,
  hasNetwork: boolean,
  projectRoot: string,
  host: HostContext,
): ImportedPaths {
  const findings: Finding[] = [];
  const note = ({ setting, text }: Located, effect: Finding["effect"], reason: string): void => {
    findings.push({ setting, effect, reason: `${text} ${reason}` });
  };
  const list = (key: "denyRead" | "allowWrite" | "denyWrite"): Located[] =>
    filesystem[key].map((text, index) => ({
      setting: `filesystem.${key}[${index}]`,
      text,
      ...locate(text, projectRoot, host.home),
    }));
  const [unreadable, writable, unwritable] = [list("denyRead"), list("allowWrite"), list("denyWrite")];

  for (const entry of unreadable.filter(({ pattern }) => !pattern)) {
    if (entry.meetsProject)
      note(entry, "wider", "cannot be written as a pattern within the project, which stays readable.");
    else if (isPrivate(entry.path, host))
      note(entry, "none", "is in HOME, of which only toolchains and git's preferences are shown.");
    else
      note(
        entry,
        "wider",
        "stays readable if it is part of a system folder or a toolchain. Other paths are not shown.",
      );
  }
  for (const entry of writable.filter(({ path }) => !isWithin(path, projectRoot))) {
    note(entry, "narrower", "is not written outside the project. HOME and /tmp are private and writable inside.");
  }
  const isUnwritable =
    !writable.some(({ meetsProject }) => meetsProject) || unwritable.some(({ isWholeProject }) => isWholeProject);
  const isReadOnly = isUnwritable && !hasNetwork;
  const hide = unreadable.flatMap(({ pattern }) => pattern ?? []);
  if (isReadOnly) return { isReadOnly, hide, protect: [], findings };

  if (!writable.some(({ isWholeProject }) => isWholeProject)) {
    findings.push({
      setting: "filesystem.allowWrite",
      effect: "wider",
      reason: `Every file of the project ${STAGED} through cordon apply.`,
    });
  }
  for (const entry of unwritable) {
    if (entry.pattern) note(entry, "wider", `${STAGED} if it is named to cordon apply.`);
    else if (entry.meetsProject) note(entry, "wider", `${STAGED} through cordon apply.`);
    else note(entry, "none", "is outside the project, where nothing is written.");
  }
  findings.push({
    setting: "the built-in write protection",
    effect: "wider",
    reason: `A file such as .bashrc or .mcp.json ${STAGED} if it is named to cordon apply.`,
  });
  return {
    isReadOnly,
    hide,
    protect: [...unwritable.flatMap(({ pattern }) => pattern ?? []), ...ALWAYS_GUARDED],
    findings,
  };
}

function locate(text: string, projectRoot: string, home: string): Omit<Located, "setting" | "text"> {
  const spelled = expandHome(text, home);
  // The project's own path can hold a character that looks like a wildcard.
  const absolute = resolve(projectRoot, spelled).replace(/\/\*\*$/, "") || "/";
  const start = isWithin(absolute, projectRoot) ? projectRoot.length : 0;
  const wildcard = absolute.slice(start).search(/\/[^/]*[*?[]/);
  const [literal, rest] =
    wildcard < 0 ? [absolute, ""] : [absolute.slice(0, start + wildcard) || "/", absolute.slice(start + wildcard)];
  const path = realOrSame(literal);
  const isAbove = isWithin(projectRoot, path);
  const below = relative(projectRoot, join(path, rest));
  let pattern = isWithin(path, projectRoot) && below ? `./${below}` : undefined;
  if (isAbove && rest.startsWith("/**/") && !rest.slice(4).includes("/")) pattern = rest.slice(1);
  return {
    path,
    meetsProject: isAbove || isWithin(path, projectRoot),
    pattern: pattern && !patternFault(pattern) ? pattern : undefined,
    isWholeProject: isAbove && rest === "",
  };
}

/** Whether a path lies in HOME, and apart from each folder there that has a program on PATH. */
function isPrivate(path: string, { home, env }: HostContext): boolean {
  const realHome = realOrSame(home);
  const top = (inHome: string): string | undefined => relative(realHome, inHome).split("/")[0];
  const toolchains = (env.PATH ?? "")
    .split(":")
    .filter(isAbsolute)
    .map(realOrSame)
    .filter((folder) => isWithin(folder, realHome));
  return path !== realHome && isWithin(path, realHome) && !toolchains.some((folder) => top(folder) === top(path));
}
