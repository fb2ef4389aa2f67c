import { join, resolve } from "node:path";
import { expandHome } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { ToolSettings } from "../../core/policy.ts";
import { readRegularFile } from "../paths.ts";
import { type ConfigEntry, configValue, formatConfig, readConfig } from "./config.ts";
import type { Repository } from "./repository.ts";

/** Where git looks for a person's own ignore patterns, relative to HOME. */
export const EXCLUDES_FILE = ".config/git/ignore";

/** By section. */
const HARMLESS: Record<string, string[]> = {
  user: ["name", "email"],
  author: ["name", "email"],
  committer: ["name", "email"],
  init: ["defaultbranch"],
  core: ["autocrlf", "eol", "safecrlf", "quotepath", "whitespace", "abbrev", "commentchar"],
  pull: ["rebase", "ff"],
  push: ["default", "autosetupremote", "followtags"],
  fetch: ["prune"],
  merge: ["ff", "conflictstyle"],
  rebase: ["autosquash", "autostash", "updaterefs"],
  diff: ["algorithm", "renames", "colormoved"],
  branch: ["sort"],
  tag: ["sort"],
  rerere: ["enabled"],
  color: ["ui"],
};

const INSIDE: ConfigEntry[] = [
  // Owners and inode numbers differ inside, which would make git read every file again.
  { name: "core.checkStat", value: "minimal" },
  // A repack would copy the whole history into the staged files.
  { name: "gc.auto", value: "0" },
  { name: "maintenance.auto", value: "false" },
];

export interface UserGitSettings {
  tools: ToolSettings;
  /** The person's own `core.hooksPath`. */
  hooksPath: string | undefined;
}

/** The person's name and harmless preferences, for git inside. */
export async function userGitSettings(
  host: HostContext,
  repository: Repository | undefined,
  searchPath: string,
): Promise<UserGitSettings> {
  const configHome = join(host.env.XDG_CONFIG_HOME || join(host.home, ".config"), "git");
  const { GIT_CONFIG_GLOBAL: chosen, GIT_CONFIG_SYSTEM: system = "/etc/gitconfig" } = host.env;
  const own = chosen === undefined ? [join(configHome, "config"), join(host.home, ".gitconfig")] : [chosen];
  const entries: ConfigEntry[] = [];
  for (const file of host.env.GIT_CONFIG_NOSYSTEM ? own : [system, ...own]) {
    entries.push(...(await readWithIncludes(resolve(host.cwd, file), host, repository, searchPath)));
  }
  const kept = [...entries.filter(isHarmless), ...identityFromEnv(host), ...INSIDE];
  const homeFiles: Record<string, string> = { ".gitconfig": formatConfig(kept) };
  const excludesFile = configValue(entries, "core.excludesfile") ?? join(configHome, "ignore");
  const excludes = readRegularFile(resolve(host.home, expandHome(excludesFile, host.home)));
  if (excludes) homeFiles[EXCLUDES_FILE] = excludes;
  return { tools: { env: {}, homeFiles }, hooksPath: configValue(entries, "core.hookspath") };
}

function isHarmless({ name }: ConfigEntry): boolean {
  const [section = ""] = name.split(".");
  return Object.hasOwn(HARMLESS, section) && HARMLESS[section]?.includes(name.slice(section.length + 1)) === true;
}

function identityFromEnv({ env }: HostContext): ConfigEntry[] {
  return ["author.name", "author.email", "committer.name", "committer.email"].flatMap((name) => {
    const value = env[`GIT_${name.replace(".", "_").toUpperCase()}`];
    return value ? [{ name, value }] : [];
  });
}

/** Conditions on includes are many and still growing, so git itself judges them. */
async function readWithIncludes(
  file: string,
  host: HostContext,
  repository: Repository | undefined,
  searchPath: string,
): Promise<ConfigEntry[]> {
  const entries = readConfig(file);
  if (!entries.some(({ name }) => /^include(if)?\./.test(name))) return entries;
  const { HostGit, splitFields } = await import("./host-git.ts");
  const git = new HostGit(searchPath, repository, { HOME: host.home, GIT_CONFIG_GLOBAL: file });
  const result = git.spawn(["config", "--list", "--show-scope", "-z"]);
  if (result.status !== 0) return entries;
  const fields = splitFields(result.stdout);
  return fields
    .filter((_, index) => index % 2 === 1 && fields[index - 1] === "global")
    .map((field) => {
      const [name = "", ...lines] = field.split("\n");
      return { name, value: lines.length > 0 ? lines.join("\n") : "true" };
    });
}
