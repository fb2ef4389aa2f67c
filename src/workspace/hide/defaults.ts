// What is hidden without being asked for. Only names are judged, so that finding them opens no file.

const ENV_FILE = /^\.env([._-]|$)|\.env$|^\.dev\.vars(\.|$)/;
const TEMPLATE = /(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults|schema)([._-]|$)|\.([cm]?[jt]s|md)$/;
const SSH_KEY = /^id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$)/s;
const CREDENTIALS =
  /^([._]netrc|\.git-credentials|\.pypirc|\.pgpass|\.my\.cnf|\.vault-token|\.s3cfg|\.dockercfg|kubeconfig|\.?credentials\.json|credentials\.tfrc\.json|(service[-_]?account|client_secret).*\.json|.*\.tfstate(\.backup)?)$/s;
const CREDENTIALS_BY_FOLDER =
  /(^|\/)(\.ssh\/|\.gnupg\/|(\.aws\/credentials|\.kube\/config|\.docker\/config\.json|\.(cargo|gem)\/credentials(\.toml)?)$)/;
const KEY_FILE = /\.(pem|key|p8|p12|pfx|ppk|jks|keystore)$/;
const PUBLIC_KEY_FILE =
  /^(?!.*(key|priv))(.*[._-])?(ca|cacerts?|certs?|certificate|chain|fullchain|bundle|roots|dhparams?)\.pem$|(^|[._-])pub(lic)?([._-]?key)?\.(pem|key)$/s;
const FIXTURE_FOLDER = /(^|\/)(tests?|__tests__|specs?|fixtures|__fixtures__|testdata|vendor)\//;

/** Installed packages ship keys and certificates that they need, and hold nothing of the person's. */
export const PACKAGE_FOLDERS: ReadonlySet<string> = new Set(["node_modules", "site-packages", "dist-packages"]);

/** The folders in `CREDENTIALS_BY_FOLDER`. */
export const SECRET_FOLDERS: ReadonlySet<string> = new Set([
  ".ssh",
  ".gnupg",
  ".aws",
  ".kube",
  ".docker",
  ".cargo",
  ".gem",
]);

/** Files that tools need, and that are shown without their tokens. */
export const TOKEN_FILES: ReadonlySet<string> = new Set([".npmrc", ".yarnrc", ".yarnrc.yml"]);

export function isTemplate(name: string): boolean {
  return TEMPLATE.test(name.toLowerCase());
}

export function isSecretByDefault(path: string, fileName: string): boolean {
  const name = fileName.toLowerCase();
  if (ENV_FILE.test(name) || CREDENTIALS.test(name)) return !TEMPLATE.test(name);
  if (CREDENTIALS_BY_FOLDER.test(path)) return true;
  return (SSH_KEY.test(name) || (KEY_FILE.test(name) && !PUBLIC_KEY_FILE.test(name))) && !FIXTURE_FOLDER.test(path);
}
