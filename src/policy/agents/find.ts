// Every run asks whether its program is a known agent, so nothing here loads a parser.
import { existsSync } from "node:fs";
import { basename, isAbsolute, join } from "node:path";
import { isWithin, realOrSame } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import { PACKAGE_ROOT } from "../../core/package-root.ts";
import { NO_AGENT } from "../request.ts";

export const BUILT_IN = ["claude", "codex", "gemini", "opencode"];
const AGENT_NAME = /^[A-Za-z0-9][\w.-]{0,63}$/;

export function ownPresetFolder({ env, home }: HostContext): string {
  const chosen = env.XDG_CONFIG_HOME;
  return join(chosen && isAbsolute(chosen) ? chosen : join(home, ".config"), "cordon/agents");
}

export function builtInPreset(name: string): string | undefined {
  return BUILT_IN.includes(name) ? join(PACKAGE_ROOT, "agents", `${name}.yaml`) : undefined;
}

/** The file of a preset. One that lies in the project, or links into it, would let the project choose a credential. */
export function presetFile(name: string, projectRoot: string, host: HostContext): string | undefined {
  if (!AGENT_NAME.test(name) || name === NO_AGENT) return undefined;
  const own = join(ownPresetFolder(host), `${name}.yaml`);
  const isOwn = existsSync(own) && ![own, realOrSame(own)].some((path) => isWithin(path, projectRoot));
  return isOwn ? own : builtInPreset(name);
}

/** The preset that a command gets by its program's name. */
export function agentOf([program = ""]: string[], projectRoot: string, host: HostContext): string | undefined {
  const name = basename(program);
  return presetFile(name, projectRoot, host) && name;
}
