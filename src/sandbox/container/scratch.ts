import { spawn, spawnSync } from "node:child_process";
import { chownSync, existsSync, mkdirSync } from "node:fs";
import { CordonError } from "../../core/errors.ts";
import type { Identity } from "./identity.ts";

/** Makes the host folder that takes all of a sandbox's writes, unless an earlier start left it. */
export function createScratch(path: string, identity: Identity): void {
  if (existsSync(path)) return;
  mkdirSync(path, { mode: 0o700 });
  if (identity.startedByRoot) chownSync(path, identity.user.host, identity.group.host);
}

/** For a sandbox that could not clean up itself. Unlike Node's, these tools cope with any depth and mode. */
export function removeScratch(path: string): void {
  if (!existsSync(path)) return;
  spawnSync("/bin/chmod", ["-R", "u+rwX", "--", path]);
  const { stderr } = spawnSync("/bin/rm", ["-rf", "--", path], { encoding: "utf8" });
  if (existsSync(path)) throw new CordonError(`Cannot remove ${path}: ${stderr?.split("\n")[0]}`);
}

/** The same in a process that outlives this one, and removes `marker` if all went well. Returns its pid, if it started. */
export function removeScratchLater(path: string, marker: string): number | undefined {
  const script = '/bin/rm -rf -- "$1" || { /bin/chmod -R u+rwX -- "$1"; /bin/rm -rf -- "$1"; } && /bin/rm -f -- "$2"';
  const options = { stdio: "ignore", env: {}, cwd: "/", detached: true } as const;
  const remover = spawn("/bin/sh", ["-c", script, "cordon-remover", path, marker], options);
  remover.on("error", () => {}).unref();
  return remover.pid;
}
