import { realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isWithin } from "../../../core/files.ts";
import { readHead } from "./probe.ts";
import type { RootPlan } from "./root-plan.ts";
import { isSecretName } from "./secrets.ts";

const BIN_NAME = /^(s?bin|condabin)$/;
const BESIDE_BIN = ["lib", "lib64", "libexec", "include", "share"];
/** ~/.local/share is where every application keeps its data. */
const BESIDE_LOCAL_BIN = ["lib", "lib64", "libexec"];
/** Homebrew's `var` holds the data of its services. */
const HOMEBREW_PARTS = [...BESIDE_BIN, "bin", "sbin", "etc", "opt", "Cellar", "Homebrew"];
/** A folder that holds one of these is an installation and nothing else: conda, a virtualenv, a JDK, Go, Node, Composer. */
const INSTALLATION_MARKS = ["conda-meta", "pyvenv.cfg", "lib/jvm.cfg", "pkg/tool", "include/node", "autoload.php"];
/** Each takes a mount. */
const MAX_SINGLE_PROGRAMS = 32;
const SHEBANG_BYTES = 256;

/** Shows folders of programs, with what the programs in them need: libraries, link targets and interpreters. */
export class ProgramFinder {
  private readonly plan: RootPlan;
  private readonly managed: string[];
  private readonly visited = new Set<string>();

  /** `managed`: the folders of version managers, of which the right parts are shown already. */
  constructor(plan: RootPlan, managed: string[]) {
    this.plan = plan;
    this.managed = managed;
  }

  addFolder(path: string): void {
    const { plan } = this;
    const found = plan.locate(path);
    if (!found?.stats.isDirectory() || plan.places.isOffLimits(found.real)) return;
    plan.addLinks(found.links);
    const folder = found.real;
    if (plan.places.inProject(folder) || this.visited.has(folder)) return;
    this.visited.add(folder);
    if (plan.places.isShared(folder)) {
      this.addSinglePrograms(folder);
      return;
    }
    if (!this.isManaged(folder)) this.addInstallation(folder);
    this.addDependencies(folder);
  }

  private isManaged(path: string): boolean {
    return this.managed.some((root) => isWithin(path, root));
  }

  private addInstallation(folder: string): void {
    const { plan } = this;
    const prefix = dirname(folder);
    if (plan.isSystem(folder) && ["/", "/usr", "/usr/local"].includes(prefix)) return;
    if (plan.isSystem(folder)) {
      // It is visible already, but a prefix such as /usr/local/cargo has secrets to conceal.
      plan.addTool(BIN_NAME.test(basename(folder)) ? prefix : folder);
      return;
    }
    if (basename(prefix) === "node_modules") plan.addTool(prefix);
    else if (BIN_NAME.test(basename(folder))) for (const part of this.partsOf(prefix)) plan.addTool(part);
    plan.addTool(folder);
  }

  private partsOf(prefix: string): string[] {
    const { probe, places } = this.plan;
    const below = (names: string[]): string[] => names.map((name) => join(prefix, name));
    if (prefix === probe.realPath(join(places.home, ".local"))) return below(BESIDE_LOCAL_BIN);
    if (places.isShared(prefix)) return [];
    if (INSTALLATION_MARKS.some((mark) => probe.has(prefix, mark))) return [prefix];
    if (probe.has(prefix, "Cellar")) return below(HOMEBREW_PARTS);
    // Maven and Ant start from these.
    return below(probe.has(prefix, "boot") ? [...BESIDE_BIN, "boot", "conf"] : BESIDE_BIN);
  }

  private addSinglePrograms(folder: string): void {
    const paths = this.plan.probe.list(folder).map(({ name }) => join(folder, name));
    for (const path of paths.filter((path) => this.locateProgram(path)).slice(0, MAX_SINGLE_PROGRAMS)) {
      this.addProgram(path);
    }
  }

  private addDependencies(folder: string): void {
    const { plan } = this;
    const isSystem = plan.isSystem(folder);
    for (const entry of plan.probe.list(folder)) {
      const path = join(folder, entry.name);
      if (entry.isSymbolicLink() && !(isSystem && this.staysInSystem(path))) this.addProgram(path);
      else if (entry.isFile() && (!isSystem || folder === "/usr/local/bin")) this.addInterpreter(path);
    }
  }

  /** Asks the kernel rather than the probe: /usr/bin has hundreds of links, too many to check at each start. */
  private staysInSystem(link: string): boolean {
    try {
      return this.plan.isSystem(realpathSync.native(link));
    } catch {
      return true;
    }
  }

  private addInterpreter(script: string): void {
    const interpreter = /^#![ \t]*(\/\S+)/.exec(readHead(script, SHEBANG_BYTES).toString())?.[1];
    if (!interpreter || /^\/(usr\/)?bin\//.test(interpreter)) return;
    // A virtualenv's interpreter is a link, and finds its packages beside that link.
    const folder = dirname(interpreter);
    if (this.plan.probe.has(dirname(folder), "pyvenv.cfg")) this.addFolder(folder);
    this.addProgram(interpreter);
  }

  private locateProgram(path: string): ReturnType<RootPlan["locate"]> {
    const found = this.plan.locate(path);
    if (!found?.stats.isFile() || !(found.stats.mode & 0o111)) return undefined;
    return this.plan.places.isOffLimits(found.real) || isSecretName(basename(found.real)) ? undefined : found;
  }

  private addProgram(path: string): void {
    const { plan } = this;
    const found = this.locateProgram(path);
    if (!found) return;
    plan.addLinks(found.links);
    const { real } = found;
    if (plan.places.inProject(real) || plan.isShown(real) || this.visited.has(real)) return;
    this.visited.add(real);
    const folder = dirname(real);
    const packages = /^.*?\/node_modules(?=\/)/.exec(real)?.[0];
    if (packages) plan.addTool(packages);
    else if (BIN_NAME.test(basename(folder))) this.addFolder(folder);
    else if (this.isApplicationFolder(folder)) plan.addTool(folder);
    plan.addTool(real);
    this.addInterpreter(real);
  }

  /** Whether a program's neighbours are its own files, as opposed to whatever a person keeps beside a script. */
  private isApplicationFolder(folder: string): boolean {
    const { home } = this.plan.places;
    return ["/opt", join(home, ".local/share"), join(home, ".local/opt")].some((root) => isWithin(folder, root));
  }
}
