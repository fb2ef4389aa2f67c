import { statSync } from "node:fs";
import { resolve } from "node:path";
import { CordonError } from "../../core/errors.ts";
import { expandHome } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";

/** As if the command had been started in the folder that `--project` names. */
export function inProject(host: HostContext, project: string | undefined): HostContext {
  if (project === undefined) return host;
  const cwd = resolve(host.cwd, expandHome(project, host.home));
  if (statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) return { ...host, cwd, env: { ...host.env, PWD: cwd } };
  throw new CordonError(`--project: ${cwd} is not a folder.`, { remedy: "Name the project's own folder." });
}
