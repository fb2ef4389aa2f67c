import { homedir, userInfo } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { CordonError } from "../core/errors.ts";
import type { HostContext } from "../core/host-context.ts";

/** The surroundings of this process, read once. */
export function currentHost(): HostContext {
  const env = { ...process.env };
  const home = resolve(homedir() || "/");
  const stateRoot = env.XDG_STATE_HOME && isAbsolute(env.XDG_STATE_HOME) ? env.XDG_STATE_HOME : undefined;
  const cwd = currentFolder();
  const stateDir = resolve(cwd, env.CORDON_HOME || join(stateRoot ?? join(home, ".local/state"), "cordon"));
  return { cwd, env, home, user: userName(), stateDir };
}

function currentFolder(): string {
  try {
    return process.cwd();
  } catch (cause) {
    throw new CordonError("The current folder no longer exists.", { remedy: "Change to the project's folder.", cause });
  }
}

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // Containers often run under an id that has no account.
    return `uid${process.getuid?.()}`;
  }
}
