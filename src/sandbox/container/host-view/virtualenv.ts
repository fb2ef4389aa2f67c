import { basename, dirname, isAbsolute, join, normalize } from "node:path";
import { readHead } from "./probe.ts";
import type { RootPlan } from "./root-plan.ts";

const INTERPRETER = /^(python|pypy)[\d.]*t?$/;
const ELF_MAGIC = "\x7fELF";
const MAX_CONFIG_BYTES = 16 * 1024;

/** Shows the interpreters of the project's virtualenvs. The project is hostile, so what it names is checked. */
export function addVirtualenvs(plan: RootPlan): void {
  const { probe, places, host } = plan;
  const usual = [places.project, host.cwd].flatMap((folder) => [join(folder, ".venv"), join(folder, "venv")]);
  for (const path of [...usual, host.env.VIRTUAL_ENV ?? ""].filter(isAbsolute)) {
    const venv = probe.resolve(path)?.real;
    if (!venv || !places.inProject(venv)) continue;
    const config = probe.read(join(venv, "pyvenv.cfg"), MAX_CONFIG_BYTES).toString();
    const home = /^home *= *(\/.*)$/m.exec(config)?.[1]?.trim();
    if (!home) continue;
    addInterpreter(plan, join(venv, "bin/python"));
    // A virtualenv made with --copies has no link, and finds its standard library through `home`.
    addInterpreter(plan, join(home, "python3"));
  }
}

function addInterpreter(plan: RootPlan, path: string): void {
  const { probe, places } = plan;
  const found = probe.resolve(path);
  if (!found?.stats.isFile() || places.inProject(found.real) || places.isOffLimits(found.real)) return;
  // A detour such as /home/user/link/../.. would copy unrelated links into the sandbox.
  const isDirect = found.links.every(
    (link) => !places.inKernel(link.path) && (!places.inProject(link.path) || normalize(link.target) === link.target),
  );
  const bin = dirname(found.real);
  if (!isDirect || basename(bin) !== "bin" || !INTERPRETER.test(basename(found.real))) return;
  if (readHead(found.real, ELF_MAGIC.length).toString("latin1") !== ELF_MAGIC) return;
  const prefix = dirname(bin);
  if (plan.isSystem(found.real)) {
    plan.addLinks(found.links);
    return;
  }
  const libraries = standardLibraries(plan, prefix);
  if (libraries.length === 0) return;
  plan.addLinks(found.links);
  // Python can be installed into ~/.local, or HOME itself, among things that are no part of it.
  const parts = places.isShared(prefix)
    ? libraries
    : ["bin", "lib", "lib64", "include"].map((name) => join(prefix, name));
  for (const part of [...parts, found.real]) {
    if (probe.resolve(part)?.real === part) plan.addTool(part);
  }
}

function standardLibraries({ probe }: RootPlan, prefix: string): string[] {
  return ["lib", "lib64"]
    .flatMap((lib) => probe.list(join(prefix, lib)).map(({ name }) => join(prefix, lib, name)))
    .filter((folder) => INTERPRETER.test(basename(folder)) && probe.has(folder, "os.py"));
}
