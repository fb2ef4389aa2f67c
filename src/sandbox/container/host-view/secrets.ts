import { basename, join } from "node:path";
import { type Probe, readHead } from "./probe.ts";
import { redactMavenSettings, redactSettings } from "./redact.ts";

const SECRET_NAMES = [
  /^\.(env(\..*)?|envrc|npmrc|yarnrc(\.yml)?|netrc|pypirc|condarc|pgpass|git-credentials|vault-token|.*_history)$/,
  /^\.(ssh|gnupg|aws|azure|kube|password-store|git)$/,
  /^\.?(credentials|secrets?)(\.(toml|json|ya?ml|xml|env|txt))?$/,
  /^(auth\.(json|toml)|\.?bunfig\.toml|settings-security\.xml|jmxremote\.password)$/,
  /^id_[^.]*$/,
  /\.(key|p12|pfx|ppk|keystore|keytab|kdbx)$/,
];
const SETTINGS_NAMES = /^(npmrc|yarnrc|gitconfig|pip\.conf|condarc|gemrc)$/;
/** Installed code. It is most of a toolchain, and the keys in it are its packages' test data. */
const CODE_FOLDERS =
  /^(lib(32|64|exec)?|include|share|src|man|docs?|tests?|node_modules|site-packages|pkgs?|gems|legal|Cellar|Library|\.github|\.cache|.*\.d)$/;
const MAX_DEPTH = 6;
const MAX_FOLDERS = 400;
const PEM_BYTES = 64 * 1024;

/** What to show in a file's place; with no `standIn`, nothing. */
export interface Secret {
  path: string;
  standIn?: Buffer;
}

export function isSecretName(name: string): boolean {
  return SECRET_NAMES.some((pattern) => pattern.test(name));
}

/** Judges one file or folder by its name, and a few kinds of file by their content. */
export function secretAt(probe: Probe, path: string, isFile: boolean, knownAs: string = path): Secret | undefined {
  const name = basename(knownAs);
  if (isSecretName(name) || isSecretName(basename(path))) return { path };
  if (!isFile) return undefined;
  if (name.endsWith(".pem")) return readHead(path, PEM_BYTES).includes("PRIVATE KEY-----") ? { path } : undefined;
  const redact = SETTINGS_NAMES.test(name) ? redactSettings : name === "settings.xml" ? redactMavenSettings : undefined;
  if (!redact) return undefined;
  const text = probe.read(path).toString();
  const redacted = redact(text);
  return redacted === text ? undefined : { path, standIn: Buffer.from(redacted) };
}

/** The secrets in the upper levels of a folder. A search of all of a toolchain would take seconds. */
export function findSecrets(probe: Probe, root: string): Secret[] {
  const found: Secret[] = [];
  const queue = [{ folder: root, depth: 0 }];
  for (const { folder, depth } of queue) {
    for (const entry of probe.list(folder)) {
      // A link shows nothing by itself: its target is there only if it is shown in its own right.
      if (entry.isSymbolicLink()) continue;
      const path = join(folder, entry.name);
      const secret = secretAt(probe, path, entry.isFile());
      if (secret) found.push(secret);
      else if (entry.isDirectory() && CODE_FOLDERS.test(entry.name)) found.push(...npmBuiltin(probe, path));
      else if (entry.isDirectory() && depth < MAX_DEPTH && queue.length < MAX_FOLDERS) {
        queue.push({ folder: path, depth: depth + 1 });
      }
    }
  }
  return found;
}

/** npm reads a settings file from its own package, below a `lib` or `node_modules` folder. */
export function npmBuiltin(probe: Probe, folder: string): Secret[] {
  const below = { lib: "node_modules/npm/npmrc", node_modules: "npm/npmrc" }[basename(folder)];
  const path = below && join(folder, below);
  if (!path || !probe.stat(path)?.isFile() || probe.resolve(path)?.real !== path) return [];
  const secret = secretAt(probe, path, true);
  return secret ? [secret] : [];
}
