import { dirname, resolve } from "node:path";
import { CordonError } from "../../../core/errors.ts";
import { isObject, type JsonObject } from "../../../core/json.ts";
import { readSettingsFile } from "../settings-file.ts";
import { at, listAt, textAt } from "./json.ts";

/** One context of a kubeconfig. */
export interface KubeContext {
  path: string;
  name: string;
  server: string;
  cluster: JsonObject;
  user: JsonObject;
}

const MOST_ALIASES = 1000;

/** Settings that are not followed. To ignore one would change who the broker is, or whom it talks to. */
const REFUSED: Record<"cluster" | "user", Record<string, string>> = {
  cluster: {
    "insecure-skip-tls-verify":
      "A credential goes only to a verified server: give the cluster a certificate-authority.",
    "proxy-url": "Use network.proxy in the policy.",
  },
  user: {
    "auth-provider": "Use an exec plugin.",
    username: "Use a token, a client certificate or an exec plugin.",
    ...Object.fromEntries(
      ["as", "as-uid", "as-groups", "as-user-extra"].map((key) => [key, "Use that account's own credential."]),
    ),
  },
};

export async function readKubeContext(path: string, wanted: string | undefined): Promise<KubeContext> {
  const config = await parseKubeconfig(path);
  const entry = (kind: string, name: string | undefined): JsonObject => {
    const named = listAt(config, `${kind}s`).find((one) => name !== undefined && textAt(one, "name") === name);
    const found = at(named, kind);
    if (isObject(found)) return found;
    throw new CordonError(`The kubeconfig ${path} has no ${kind} ${name ? `named ${name}` : "for this context"}.`);
  };
  const name = wanted ?? textAt(config, "current-context");
  if (name === undefined) {
    throw new CordonError(`The kubeconfig ${path} has no current context.`, { remedy: "Set credential.context." });
  }
  const context = entry("context", name);
  const parts = { cluster: entry("cluster", textAt(context, "cluster")), user: entry("user", textAt(context, "user")) };
  for (const part of ["cluster", "user"] as const) {
    for (const [key, remedy] of Object.entries(REFUSED[part])) {
      if (parts[part][key]) throw new CordonError(`The context ${name} in ${path} sets ${key}.`, { remedy });
    }
  }
  const server = textAt(parts.cluster, "server") ?? "";
  if (!/^https?:\/\/[^@?#]+$/.test(server) || !URL.canParse(server)) {
    throw new CordonError(`The context ${name} in ${path} has no server with a plain http or https URL.`);
  }
  return { path, name, server, ...parts };
}

/** A PEM text that a kubeconfig holds under `<key>-data`, or names a file for under `<key>`. */
export async function pemOf({ path }: KubeContext, part: JsonObject, key: string): Promise<string | undefined> {
  const data = textAt(part, `${key}-data`);
  const file = textAt(part, key);
  if (data === undefined && file === undefined) return undefined;
  const pem = data
    ? Buffer.from(data, "base64").toString()
    : await readSettingsFile(resolve(dirname(path), file ?? ""), `The ${key}`);
  if (!pem.includes("-----BEGIN ")) throw new CordonError(`The ${key} of the kubeconfig ${path} is not PEM.`);
  return pem;
}

async function parseKubeconfig(path: string): Promise<unknown> {
  const text = await readSettingsFile(path, "The kubeconfig");
  const config = (await import("./yaml.ts")).parseYaml(text, MOST_ALIASES);
  if (config !== undefined) return config;
  throw new CordonError(`The kubeconfig ${path} is not valid YAML.`, { remedy: "kubectl config view shows why." });
}
