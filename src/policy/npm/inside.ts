import { join } from "node:path";
import type { HostContext } from "../../core/host-context.ts";
import type { ToolSettings } from "../../core/policy.ts";
import { readToolFile } from "../read-file.ts";
import { LARGEST_NPM_FILE, npmPath, setting } from "./config.ts";
import type { NpmSettings } from "./npmrc.ts";
import { DEFAULT_REGISTRY, type Registry } from "./registries.ts";

const NPM_CA_FILE = ".config/cordon/npm-ca.pem";
const NODE_CA_FILE = ".config/cordon/node-extra-ca.pem";
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----/g;

/** An allow list, since any other key may hold a credential or name a host path. */
const HARMLESS_KEYS = [
  "audit",
  "before",
  "engine-strict",
  "fetch-retries",
  "fetch-timeout",
  "fund",
  "ignore-scripts",
  "legacy-peer-deps",
  "maxsockets",
  "min-release-age",
  "package-lock",
  "prefer-offline",
  "replace-registry-host",
  "save-exact",
  "save-prefix",
  "strict-ssl",
  "update-notifier",
];
const HARMLESS_VALUE = /^[\w.:^~-]{1,64}$/;

/** The files and variables that make npm, pnpm and yarn use the same registries and roots inside. */
export function npmToolSettings(settings: NpmSettings, registries: Registry[], host: HostContext): ToolSettings {
  const tools: ToolSettings = { env: {}, homeFiles: {} };
  const lines = registries.map(({ key, url }) => `${key}=${iniValue(url)}`);
  for (const key of HARMLESS_KEYS) {
    const value = setting(settings, key);
    if (value && HARMLESS_VALUE.test(value)) lines.push(`${key}=${value}`);
  }

  // npm's own roots replace Node's, while NODE_EXTRA_CA_CERTS adds to them, so the two stay apart.
  const npmRoots =
    certificatesInFile(setting(settings, "cafile"), host) || certificatesIn(settings.get("ca")?.join("\n"));
  const caFile = npmRoots ? join(host.home, NPM_CA_FILE) : undefined;
  if (caFile) {
    tools.homeFiles[NPM_CA_FILE] = npmRoots;
    lines.push(`cafile=${iniValue(caFile)}`);
  }
  const nodeRoots = certificatesInFile(host.env.NODE_EXTRA_CA_CERTS, host);
  if (nodeRoots) {
    const file = nodeRoots === npmRoots ? NPM_CA_FILE : NODE_CA_FILE;
    tools.homeFiles[file] = nodeRoots;
    tools.env.NODE_EXTRA_CA_CERTS = join(host.home, file);
  }

  tools.homeFiles[".npmrc"] = `${lines.join("\n")}\n`;
  tools.homeFiles[".yarnrc.yml"] = yarnSettings(registries, caFile);
  const main = registries.find(({ key }) => key === "registry");
  if (main && main.url !== DEFAULT_REGISTRY) tools.env.COREPACK_NPM_REGISTRY = withoutSlash(main.url);
  return tools;
}

/** Yarn 2 and later do not read `.npmrc`. JSON is valid YAML. */
function yarnSettings(registries: Registry[], caFile: string | undefined): string {
  const server = ({ url }: Registry): object => ({ npmRegistryServer: withoutSlash(url) });
  const main = registries.find(({ key }) => key === "registry");
  const scoped = registries.filter((registry) => registry !== main);
  const settings = {
    ...(main && server(main)),
    npmScopes: Object.fromEntries(
      scoped.map((registry) => [registry.key.slice(1, -":registry".length), server(registry)]),
    ),
    unsafeHttpWhitelist: registries
      .filter(({ url }) => url.startsWith("http:"))
      .map(({ url }) => new URL(url).hostname),
    httpsCaFilePath: caFile,
  };
  return `${JSON.stringify(settings, undefined, 2)}\n`;
}

function certificatesInFile(path: string | undefined, host: HostContext): string {
  return certificatesIn(path && readToolFile(npmPath(path, host), LARGEST_NPM_FILE));
}

/** A PEM file can hold a private key beside its certificates. Only those are taken. */
function certificatesIn(pem: string | undefined): string {
  return (pem?.replaceAll("\\n", "\n").match(CERTIFICATE) ?? []).map((certificate) => `${certificate}\n`).join("");
}

function iniValue(text: string): string {
  return /^[\w@%+:,./~-]+$/.test(text) ? text : JSON.stringify(text);
}

function withoutSlash(url: string): string {
  return url.replace(/\/$/, "");
}
