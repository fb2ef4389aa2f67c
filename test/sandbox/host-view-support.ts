import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative, resolve } from "node:path";
import { afterAll } from "vitest";
import { isWithin } from "../../src/core/files.ts";
import { planHostView } from "../../src/sandbox/container/host-view/plan.ts";
import type { HostView } from "../../src/sandbox/container/host-view/types.ts";

const scratch = realpathSync(mkdtempSync(join(tmpdir(), "cordon-host-view-")));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** A HOME with these files, all executable. A value that starts with `->` makes a link; `~` in a value is HOME. */
export function homeWith(files: Record<string, string> | string[]) {
  const home = join(mkdtempSync(join(scratch, "machine-")), "home");
  const expand = (text: string): string => text.replaceAll("~", home);
  const add = (path: string, content: string = ""): void => {
    mkdirSync(dirname(join(home, path)), { recursive: true });
    if (content.startsWith("->")) symlinkSync(expand(content.slice(2)), join(home, path));
    else writeFileSync(join(home, path), expand(content), { mode: 0o755 });
  };
  add("code/app/README");
  for (const [path, content] of Array.isArray(files) ? files.map((path) => [path, ""]) : Object.entries(files)) {
    add(path, content);
  }
  const project = join(home, "code/app");
  const plan = (variables: Record<string, string>, mounts: string[] = []) => {
    const env = Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, expand(value)]));
    const stateDir = env.CORDON_HOME ?? join(home, ".local/state/cordon");
    const host = { cwd: project, env, home: env.HOME ?? home, user: "test", stateDir };
    const view = planHostView(host, { project, mounts: mounts.map(expand) });
    const shows = (path: string): boolean => reaches(view, resolve(home, path));
    return { ...view, shows, shown: (paths: string[]): string[] => paths.filter(shows) };
  };
  return { home, project, add, plan };
}

/** Whether the host's own file at this path is in the view, after the links that the view adds. */
function reaches(view: HostView, path: string): boolean {
  const entry = view.entries.findLast((candidate) => isWithin(path, candidate.path));
  if (!entry) return false;
  const rest = relative(entry.path, path);
  if (entry.kind === "symlink") return reaches(view, resolve(dirname(entry.path), entry.target, rest));
  if (entry.kind === "view") return !entry.mask.some((mask) => mask.kind !== "directory" && isWithin(rest, mask.path));
  return entry.kind === "system";
}
