import { existsSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { expandHome, isWithin, realOrSame } from "../core/files.ts";
import type { HostContext } from "../core/host-context.ts";
import { readToolFile } from "./read-file.ts";

/** Tools read a file of any size, so the bound is one that no real file or CA bundle reaches. */
export const LARGEST_TOOL_FILE = 4 * 1024 * 1024;

/** The person's own configuration files. Whatever lies in the project, or links into it, counts as absent. */
export class OwnFiles {
  private readonly projectRoot: string;
  private readonly host: HostContext;

  constructor(projectRoot: string, host: HostContext) {
    this.projectRoot = projectRoot;
    this.host = host;
  }

  get configHome(): string {
    const chosen = this.host.env.XDG_CONFIG_HOME;
    return chosen && isAbsolute(chosen) ? chosen : join(this.host.home, ".config");
  }

  /** The absolute path that a setting spells. */
  path(text: string): string {
    return resolve(this.host.cwd, expandHome(text, this.host.home));
  }

  inProject(path: string): boolean {
    return isWithin(path, this.projectRoot) || isWithin(realOrSame(path), this.projectRoot);
  }

  read(text: string | undefined): string | undefined {
    // A server's files, the system's included, hold logins and private registries that are not a tenant's.
    if (!text || this.host.operator) return undefined;
    const path = this.path(text);
    return this.inProject(path) ? undefined : readToolFile(path, LARGEST_TOOL_FILE);
  }

  /** The real path of a program on PATH. */
  program(name: string): string | undefined {
    const candidates = (this.host.env.PATH ?? "").split(":").map((folder) => join(folder, name));
    const found = candidates.find((path) => isAbsolute(path) && existsSync(path) && !this.inProject(path));
    return found && realOrSame(found);
  }
}
