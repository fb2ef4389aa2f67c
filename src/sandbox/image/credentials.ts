import { execFile } from "node:child_process";
import { accessSync, constants, realpathSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import * as z from "zod";
import { errorCode } from "../../core/errors.ts";
import { isWithin, readTextIfPresent } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import { DOCKER_HUB, type Reference } from "./reference.ts";

const HUB_LOGIN_KEY = "https://index.docker.io/v1/";
const HUB_ALIASES = ["index.docker.io", "registry-1.docker.io"];
const HELPER_TIME_LIMIT_MS = 60_000;

export type Credential = { user: string; password: string } | { identityToken: string };

export interface Login {
  credential?: Credential;
  /** Where it was found, or why looking failed. Never holds a secret. */
  origin?: string;
}

const text = z.string().nullish();
const authEntry = z.object({ auth: text, username: text, password: text, identitytoken: text });
const authFile = z.object({
  auths: z.record(z.string(), authEntry).nullish(),
  credHelpers: z.record(z.string(), z.string()).nullish(),
  credsStore: text,
});
const helperAnswer = z.object({ Username: z.string(), Secret: z.string() });

/** The login that `docker login` or `podman login` stored. A broken store must not stop a public pull. */
export async function findLogin(reference: Reference, host: HostContext, project: string | undefined): Promise<Login> {
  let failure: Login | undefined;
  for (const path of authFiles(host)) {
    const login = await loginIn(path, reference, host, project);
    if (login.credential) return login;
    if (login.origin) failure ??= login;
  }
  return failure ?? {};
}

function authFiles({ env, home, cwd }: HostContext): string[] {
  const ofContainers = env.REGISTRY_AUTH_FILE
    ? [env.REGISTRY_AUTH_FILE]
    : [env.XDG_RUNTIME_DIR, env.XDG_CONFIG_HOME || join(home, ".config")].flatMap((folder) =>
        folder ? [join(folder, "containers/auth.json")] : [],
      );
  return [...ofContainers, join(env.DOCKER_CONFIG || join(home, ".docker"), "config.json")].map((path) =>
    resolve(cwd, path),
  );
}

async function loginIn(
  path: string,
  reference: Reference,
  host: HostContext,
  project: string | undefined,
): Promise<Login> {
  let file: z.infer<typeof authFile>;
  try {
    // `trim` also takes a byte order mark.
    file = authFile.parse(JSON.parse(readTextIfPresent(path)?.trim() || "{}"));
  } catch (error) {
    // A parser's message can quote the file.
    return { origin: `${path} cannot be read (${errorCode(error) ?? "it is not a valid auth file"})` };
  }
  const helper = entryFor(file.credHelpers, reference) || file.credsStore;
  const helped = helper ? await askHelper(helper, reference.registry, host, project) : {};
  const credential = credentialOf(entryFor(file.auths, reference) ?? {});
  return credential && !helped.credential ? { credential, origin: path } : helped;
}

/** A key is a registry, perhaps with the start of a repository, or an old-style URL. The longest match wins. */
function entryFor<T>(
  entries: Record<string, T> | null | undefined,
  { registry, repository }: Reference,
): T | undefined {
  const scopeOf = (key: string): string => {
    const [name = "", ...path] = key.replace(/^https?:\/\/([^/]*).*/s, "$1").split("/");
    return [HUB_ALIASES.includes(name) ? DOCKER_HUB : name.toLowerCase(), ...path.filter(Boolean)].join("/");
  };
  return Object.entries(entries ?? {})
    .filter(([key]) => `${registry}/${repository}/`.startsWith(`${scopeOf(key)}/`))
    .sort(([a], [b]) => scopeOf(b).length - scopeOf(a).length)[0]?.[1];
}

function credentialOf({ auth, username, password, identitytoken }: z.infer<typeof authEntry>): Credential | undefined {
  if (identitytoken) return { identityToken: identitytoken };
  const pair = Buffer.from(auth ?? "", "base64").toString();
  const colon = pair.indexOf(":");
  if (colon > 0) return { user: pair.slice(0, colon), password: pair.slice(colon + 1) };
  return username && password ? { user: username, password } : undefined;
}

async function askHelper(
  name: string,
  registry: string,
  host: HostContext,
  project: string | undefined,
): Promise<Login> {
  const origin = `docker-credential-${name}`;
  // `npm run` puts the project's node_modules/.bin on PATH, and the project is not trusted to run on the host.
  const folders = (host.env.PATH ?? "").split(":").filter((folder) => isAbsolute(folder) && isUsable(folder, project));
  const program = folders.map((folder) => join(folder, origin)).find((path) => isUsable(path, project));
  if (!program || name.includes("/")) return { origin: `${origin} is not on PATH` };
  const options = { cwd: "/", env: { ...host.env, PATH: folders.join(":") }, timeout: HELPER_TIME_LIMIT_MS };
  const { error, output } = await new Promise<{ error: unknown; output: string }>((done) => {
    const { stdin } = execFile(program, ["get"], options, (error, output) => done({ error, output }));
    stdin?.on("error", () => {}).end(registry === DOCKER_HUB ? HUB_LOGIN_KEY : registry);
  });
  if (error) return /credentials not found/i.test(output) ? {} : { origin: `${origin} failed` };
  try {
    const { Username: user, Secret: secret } = helperAnswer.parse(JSON.parse(output));
    if (secret === "") return {};
    return { credential: user === "<token>" ? { identityToken: secret } : { user, password: secret }, origin };
  } catch {
    return { origin: `${origin} gave an answer that cannot be read` };
  }
}

function isUsable(path: string, project: string | undefined): boolean {
  try {
    accessSync(path, constants.X_OK);
    return project === undefined || !isWithin(realpathSync(path), project);
  } catch {
    return false;
  }
}
