import type { WorkspacePolicy } from "../../core/policy.ts";
import { joined, nameOf, parentOf, realPathIfPresent } from "../paths.ts";
import { type Finding, Lister } from "./listing.ts";

/** What is hidden by a path that passes through one of these links, each under the path where it really lies. */
export function findingsBehind(links: string[], root: string, policy: WorkspacePolicy): Finding[] {
  const lister = new Lister(root, policy);
  const inProject = (folder: string): string | undefined => {
    const real = realPathIfPresent(joined(root, folder));
    if (real === root) return "";
    return real?.startsWith(`${root}/`) ? real.slice(root.length + 1) : undefined;
  };
  const findings: Finding[] = [];
  for (const link of links) {
    const seen = new Set<string>();
    const folders = [link];
    for (const folder of folders) {
      const real = inProject(folder);
      if (real === undefined || seen.has(real)) continue;
      seen.add(real);
      const listing = lister.list(folder);
      folders.push(...listing.folders);
      for (const [kind, path] of listing.findings) {
        if (kind === "passage") folders.push(path);
        if (kind !== "hidden" && kind !== "link") continue;
        findings.push([kind, parentOf(path) === folder ? joined(real, nameOf(path)) : real]);
      }
    }
  }
  return findings;
}
