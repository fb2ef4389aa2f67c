import { dirname, resolve } from "node:path";
import { CordonError } from "../../../core/errors.ts";
import { parseJson } from "../../../core/json.ts";
import type { ProviderContext } from "../../provider.ts";
import type { Expiring } from "../renewing.ts";
import { readSettingsFile } from "../settings-file.ts";
import { at, listAt, textAt } from "./json.ts";
import { type KubeContext, pemOf } from "./kubeconfig.ts";

export interface Login extends Expiring {
  token?: string;
  cert?: string;
  key?: string;
}

/** Files are read again this often, since tokens and certificates in them are rotated. */
const FILE_LIFE_MS = 120_000;

export async function loginOf(kube: KubeContext, context: ProviderContext): Promise<Login> {
  const stored = await storedLogin(kube);
  const login = !stored.token && !stored.cert && kube.user.exec ? await pluginLogin(kube, context) : stored;
  const source = `The context ${kube.name} in ${kube.path}`;
  if (!login.token && !login.cert) throw new CordonError(`${source} gives no token and no client certificate.`);
  if (!login.cert !== !login.key) throw new CordonError(`${source} needs both a client certificate and its key.`);
  if (login.token && !/^[!-~]+$/.test(login.token)) throw new CordonError(`${source} gives a malformed token.`);
  for (const secret of [login.token, login.key]) if (secret) context.keepSecret(secret);
  return login;
}

async function storedLogin(kube: KubeContext): Promise<Login> {
  const file = textAt(kube.user, "tokenFile");
  const token = file
    ? await readSettingsFile(resolve(dirname(kube.path), file), "The tokenFile")
    : textAt(kube.user, "token");
  return {
    token: token?.trim(),
    cert: await pemOf(kube, kube.user, "client-certificate"),
    key: await pemOf(kube, kube.user, "client-key"),
    expires: Date.now() + FILE_LIFE_MS,
  };
}

async function pluginLogin(kube: KubeContext, context: ProviderContext): Promise<Login> {
  const { exec } = kube.user;
  const command = textAt(exec, "command");
  const source = `The exec plugin of the context ${kube.name} in ${kube.path}`;
  if (!command) throw new CordonError(`${source} has no command.`);
  if (at(exec, "interactiveMode") === "Always") throw new CordonError(`${source} needs a terminal, and gets none.`);

  const env = Object.fromEntries(listAt(exec, "env").map((one) => [textAt(one, "name"), textAt(one, "value") ?? ""]));
  const cluster = at(exec, "provideClusterInfo") === true ? await clusterInfo(kube) : undefined;
  const info = { apiVersion: at(exec, "apiVersion"), kind: "ExecCredential", spec: { interactive: false, cluster } };
  const program = command.includes("/") ? resolve(dirname(kube.path), command) : command;
  const argv = [program, ...listAt(exec, "args").map(String)];
  const printed = await context.runCommand(argv, { ...env, KUBERNETES_EXEC_INFO: JSON.stringify(info) });

  const status = at(parseJson(printed), "status");
  if (!status) throw new CordonError(`${source} did not print an ExecCredential.`);
  const expiry = textAt(status, "expirationTimestamp");
  const expires = expiry === undefined ? undefined : Date.parse(expiry);
  if (expires !== undefined && !(expires > Date.now())) throw new CordonError(`${source} gave an expired credential.`);
  return {
    token: textAt(status, "token"),
    cert: textAt(status, "clientCertificateData"),
    key: textAt(status, "clientKeyData"),
    expires,
  };
}

async function clusterInfo(kube: KubeContext): Promise<object> {
  const ca = await pemOf(kube, kube.cluster, "certificate-authority");
  const extension = listAt(kube.cluster, "extensions").find(
    (one) => at(one, "name") === "client.authentication.k8s.io/exec",
  );
  return {
    server: kube.server,
    "tls-server-name": textAt(kube.cluster, "tls-server-name"),
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    config: at(extension, "extension"),
  };
}
