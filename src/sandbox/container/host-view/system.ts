import { join } from "node:path";
import type { RootPlan } from "./root-plan.ts";
import { findSecrets, npmBuiltin, secretAt } from "./secrets.ts";

const SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"];
const SYSTEM_PREFIXES = ["/usr", "/usr/local"];
const LOCAL_STATE = "/usr/local/var";

/** Names directly in /etc. */
const ETC_NAMES = [
  /^(alternatives|ld\.so\.(cache|conf|conf\.d)|ld-musl-.*\.path)$/,
  /^(os-release|debian_version|(alpine|arch|fedora|lsb|redhat|system)-release)$/,
  /^(localtime|timezone|locale\.alias|terminfo|inputrc|shells|fonts|mime\.types)$/,
  /^(manpath\.config|man_db\.conf|groff|vim|vimrc|nanorc|magic|papersize|ImageMagick-\d|xml)$/,
  /^(protocols|services|gai\.conf|crypto-policies|gnutls)$/,
  /^(java(-.*)?|maven|m2\.conf|python[\d.]*|perl|R|php|clang|mono)$/,
  /^(gitconfig|npmrc|pip\.conf|gemrc)$/,
];

/** The public parts of folders that also hold private keys. */
const CERTIFICATE_PATHS = [
  ...["certs", "cert.pem", "ca-bundle.pem", "openssl.cnf"].map((name) => `/etc/ssl/${name}`),
  ...["certs", "cert.pem", "openssl.cnf", "openssl.d"].map((name) => `/etc/pki/tls/${name}`),
  "/etc/pki/ca-trust/extracted",
  "/etc/pki/java/cacerts",
  "/etc/ca-certificates/extracted",
  "/var/lib/ca-certificates",
];

/** The host's profile resets PATH, and its profile.d is a common place for exported tokens. */
const PROFILE = "# A login shell keeps the environment that the run was given.\n";

// A copy is far cheaper than a mount, up to about these sizes.
const MAX_COPIED_BYTES = 8 * 1024;
const MAX_COPIED_NAMES = 5;
const MAX_COPIED_DEPTH = 2;

/** Adds the operating system's programs and libraries, and the settings that they need. */
export function addSystem(plan: RootPlan): void {
  const { probe } = plan;
  for (const folder of SYSTEM_FOLDERS) {
    const found = plan.locate(folder);
    if (!found) continue;
    plan.addLinks(found.links);
    plan.addSystem(found.real);
  }
  for (const prefix of SYSTEM_PREFIXES) {
    plan.conceal(...findSecrets(probe, join(prefix, "etc")), ...npmBuiltin(probe, join(prefix, "lib")));
  }
  // Services that were built locally keep their data and sockets there.
  if (probe.stat(LOCAL_STATE)?.isDirectory()) plan.conceal({ path: LOCAL_STATE });
  for (const { name } of probe.list("/etc")) {
    if (ETC_NAMES.some((pattern) => pattern.test(name))) addSettings(plan, join("/etc", name));
  }
  for (const path of CERTIFICATE_PATHS) addSettings(plan, path);
  plan.addFile("/etc/profile", Buffer.from(PROFILE));
  plan.addLinks([{ path: "/etc/mtab", target: "/proc/self/mounts" }]);
}

/** Shows a file or folder of settings without its secrets, as far as every user of the machine may read it. */
export function addSettings(plan: RootPlan, path: string, depth: number = 0): void {
  const { probe, places } = plan;
  const found = plan.locate(path);
  if (!found || !(found.stats.mode & 0o004) || places.isOffLimits(found.real) || places.isShared(found.real)) return;
  const { real, stats } = found;
  // The name that was asked for says what kind of file it is, also where it is a link.
  const secret = secretAt(probe, real, stats.isFile(), path);
  if (secret && !secret.standIn) return;
  plan.addLinks(found.links);
  if (plan.isShown(real)) {
    if (secret) plan.conceal(secret);
  } else if (stats.isFile()) {
    if (secret || stats.size <= MAX_COPIED_BYTES) plan.addFile(real, secret?.standIn ?? probe.read(real));
    else plan.addSystem(real);
  } else if (stats.isDirectory()) {
    addSettingsFolder(plan, real, depth);
  }
}

function addSettingsFolder(plan: RootPlan, folder: string, depth: number): void {
  const entries = plan.probe.list(folder);
  const isSmall = entries.length <= MAX_COPIED_NAMES && depth <= MAX_COPIED_DEPTH;
  // A copy would follow links, to places that are not on the list.
  if (isSmall && !entries.some((entry) => entry.isSymbolicLink())) {
    for (const { name } of entries) addSettings(plan, join(folder, name), depth + 1);
  } else {
    plan.addSystem(folder);
    plan.conceal(...findSecrets(plan.probe, folder));
  }
}
