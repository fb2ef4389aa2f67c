import { CordonError } from "../../../core/errors.ts";
import { isWithin } from "../../../core/files.ts";
import type { Resolved } from "./probe.ts";
import type { RootPlan } from "./root-plan.ts";

const REPLACED_FOLDERS = ["/etc", "/run", "/tmp", "/var", "/var/tmp"];

/** Shows the paths that the policy's `mounts` names. */
export function addMounts(plan: RootPlan, mounts: string[]): void {
  const resolved = mounts.map((path) => checked(plan, path));
  for (const { real, links } of resolved) {
    plan.addLinks(links);
    // A second view of the project's files would show the hidden ones.
    if (!plan.places.inProject(real)) plan.addView(real);
  }
  // To name a file is to ask for it, even if it looks like a secret.
  for (const { real } of resolved) plan.reveal(real);
}

function checked(plan: RootPlan, path: string): Resolved {
  const { places } = plan;
  const refusal = (problem: string, remedy: string): CordonError =>
    new CordonError(`Cannot show ${path} in the sandbox: ${problem}.`, { remedy: `${remedy} in the policy's mounts.` });
  const found = plan.probe.resolve(path);
  if (!found) throw refusal("it does not exist, or you may not open it", "Correct or remove it");
  const { real, stats } = found;
  if (!places.inProject(real) && !plan.locate(path)) {
    throw refusal(`a link in the project or in /proc leads it to ${real}`, "If that is meant, name the real path");
  }
  if (isWithin(places.home, real)) throw refusal("it holds all of HOME", "Name the folders that are needed");
  if (isWithin(real, places.stateDir)) throw refusal("it is part of Cordon's own state", "Remove it");
  if (places.inKernel(real) || REPLACED_FOLDERS.includes(real)) {
    throw refusal("the sandbox has its own", "Name only ordinary files or folders below it");
  }
  if (!stats.isFile() && !stats.isDirectory()) throw refusal("it is neither a file nor a folder", "Remove it");
  return found;
}
