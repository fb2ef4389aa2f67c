import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { isWithin, realOrSame } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import { LARGEST_TOOL_FILE, OwnFiles } from "../own-files.ts";
import { readToolFile } from "../read-file.ts";
import { webUrl } from "../web-url.ts";
import { environmentKey, type NpmSettings, parseNpmrc, settingsFromEnvironment } from "./npmrc.ts";

export interface NpmConfig {
  /** The person's own: variables, then the user's file, the global one and npm's built-in one. */
  outside: NpmSettings;
  /** The project's `.npmrc`, which opens nothing. */
  project: NpmSettings;
}

export function readNpmConfig(projectRoot: string, host: HostContext): NpmConfig {
  const files = new OwnFiles(projectRoot, host);
  const readOutside = (path: string | undefined): NpmSettings => parseNpmrc(files.read(path) ?? "", host.env);
  const pathSetting = (key: string, settings: NpmSettings): string | undefined => {
    const value = setting(settings, key);
    const path = value && files.path(value);
    return path && !files.inProject(path) ? path : undefined;
  };

  const variables = ownVariables(projectRoot, host);
  const npm = files.program("npm");
  const builtIn = readOutside(npm && resolve(npm, "../../npmrc"));
  const user = readOutside(pathSetting("userconfig", layered(builtIn, variables)) ?? join(host.home, ".npmrc"));
  const known = layered(builtIn, user, variables);
  const nodePrefix = join(host.env.DESTDIR ?? "", dirname(dirname(files.program("node") ?? process.execPath)));
  const prefix = pathSetting("prefix", known) ?? (host.env.PREFIX || nodePrefix);
  const global = readOutside(pathSetting("globalconfig", known) ?? resolve(host.cwd, prefix, "etc/npmrc"));

  // The project's file is quoted in notes, so it gets no variables to expand and no link out of the project.
  const projectFile = realOrSame(join(projectRoot, ".npmrc"));
  const project = parseNpmrc((isWithin(projectFile, projectRoot) && readToolFile(projectFile)) || "", {});
  return { outside: layered(...[builtIn, global, user, variables].map(withBoundLogin)), project };
}

export function setting(settings: NpmSettings, key: string): string | undefined {
  const value = settings.get(key)?.at(-1);
  return value === "" || value === "null" ? undefined : value;
}

/**
 * `npm run` and `npx` export the project's `.npmrc` as variables, where it would pass for the person's
 * own choice. Under a package manager, a variable therefore counts only if the project is silent on its key.
 */
function ownVariables(projectRoot: string, host: HostContext): NpmSettings {
  const variables = settingsFromEnvironment(host.env);
  if (!host.env.npm_execpath && !variables.has("user-agent")) return variables;
  const localPrefix = setting(variables, "local-prefix");
  for (const folder of new Set([projectRoot, host.cwd, localPrefix ?? projectRoot])) {
    const path = join(folder, ".npmrc");
    if (folder === host.home || !existsSync(path)) continue;
    const text = readToolFile(path, LARGEST_TOOL_FILE);
    if (text === undefined) return new Map();
    for (const key of parseNpmrc(text, host.env).keys()) {
      variables.delete(environmentKey(key));
      // These choose which other files the package manager read, so any variable may come from one.
      if (/^(userconfig|globalconfig|prefix)$/.test(environmentKey(key))) return new Map();
    }
  }
  return variables;
}

/**
 * An old-style login names no registry. It is for the one that is set beside it, and for no other: which registry
 * wins in the end can depend on the project.
 */
function withBoundLogin(layer: NpmSettings): NpmSettings {
  const registry = webUrl(setting(layer, "registry") ?? "");
  if (!registry) return layer;
  const bound = ["_authToken", "_auth", "username", "_password"].flatMap((key): [string, string[]][] => {
    const values = layer.get(key) ?? layer.get(environmentKey(key));
    return values ? [[`${loginPlace(registry)}:${key}`, values]] : [];
  });
  const hasOwn = [...layer.keys()].some((key) => key.startsWith(`${loginPlace(registry)}:_`));
  return hasOwn ? layer : new Map([...bound, ...layer]);
}

/** How the keys of a login spell a registry. */
export function loginPlace({ host, pathname }: URL): string {
  return `//${host}${pathname.replace(/\/?$/, "/")}`;
}

/** Later layers win. */
function layered(...layers: NpmSettings[]): NpmSettings {
  return new Map(layers.flatMap((layer) => [...layer]));
}
