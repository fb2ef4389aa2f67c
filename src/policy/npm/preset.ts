import type { HostContext } from "../../core/host-context.ts";
import type { HostRule, ToolSettings } from "../../core/policy.ts";
import { listed } from "../../core/text.ts";
import { refusal } from "../problems.ts";
import { type NpmConfig, readNpmConfig, setting } from "./config.ts";
import { npmToolSettings } from "./inside.ts";
import type { NpmSettings } from "./npmrc.ts";
import { DEFAULT_REGISTRY, parseRegistry, type Registry, registryKeys } from "./registries.ts";

const PUBLIC_HOST = new URL(DEFAULT_REGISTRY).hostname;
/** Yarn's name for the public registry, which its lock files hold. */
const YARN_HOST = "registry.yarnpkg.com";
const PROXY_VARIABLES = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
const CREDENTIAL_KEY = /(^|:)(_auth|_authtoken|_password|keyfile)$/i;
const SECRET_VARIABLE = /token|secret|passw|auth|key/i;

export interface Preset {
  rules: HostRule[];
  tools: ToolSettings;
  notes: string[];
}

/** Opens the registries that the person's own npm configuration names. */
export function npmPreset(rule: string, projectRoot: string, host: HostContext): Preset {
  const config = readNpmConfig(projectRoot, host);
  const registries = configuredRegistries(config.outside, host);
  const destinations = new Map(registries.map(({ host, port }) => [`${host}:${port}`, { host, port }]));
  if (destinations.has(`${PUBLIC_HOST}:443`)) destinations.set(`${YARN_HOST}:443`, { host: YARN_HOST, port: 443 });
  return {
    rules: [...destinations.values()].map(({ host, port }) => ({ host, ports: [port], rule, mayBePrivate: true })),
    tools: npmToolSettings(config.outside, registries, host),
    notes: [
      ...projectNotes(config, new Set(destinations.keys())),
      ...credentialNotes(config.outside, registries),
      ...proxyNotes(config.outside, host),
    ],
  };
}

function configuredRegistries(settings: NpmSettings, host: HostContext): Registry[] {
  const secrets = knownSecrets(settings, host);
  return [...new Set(["registry", ...registryKeys(settings)])].flatMap((key) => {
    const text = setting(settings, key) ?? (key === "registry" ? DEFAULT_REGISTRY : undefined);
    if (text === undefined) return [];
    const registry = parseRegistry(key, text);
    // The value is not repeated: it can hold a password.
    if (!registry) {
      throw refusal(
        `npm's setting "${key}" is not an http or https URL with a name or an IPv4 address, or it uses an unset variable.`,
        `Look at it with: npm config get ${key}`,
      );
    }
    const steps = new URL(registry.url).pathname.split("/");
    if (secrets.some((secret) => steps.includes(secret))) {
      throw refusal(
        `npm's setting "${key}" has a token in its path, which the sandbox would get.`,
        "Use a URL without the token, or allow the registry's host instead of the preset.",
      );
    }
    return [registry];
  });
}

function knownSecrets(settings: NpmSettings, host: HostContext): string[] {
  return [
    ...[...settings].flatMap(([key, values]) => (CREDENTIAL_KEY.test(key) ? values : [])),
    ...Object.entries(host.env).flatMap(([name, value]) => (value && SECRET_VARIABLE.test(name) ? [value] : [])),
  ].filter((secret) => secret.length >= 12);
}

function projectNotes({ project }: NpmConfig, open: Set<string>): string[] {
  const wanted = registryKeys(project)
    .flatMap((key) => parseRegistry(key, setting(project, key) ?? "") ?? [])
    .map(({ host, port }) => `${host}:${port}`);
  const flags = [...new Set(wanted)].filter((entry) => !open.has(entry)).map((entry) => `--allow ${entry}`);
  if (flags.length === 0) return [];
  return [`The npm preset does not open a registry that only the project's .npmrc names. That needs: ${listed(flags)}`];
}

/** Silent about the public registry, where most people are logged in and need no token to install. */
function credentialNotes(settings: NpmSettings, registries: Registry[]): string[] {
  const logins = [...settings.keys()].filter((key) => CREDENTIAL_KEY.test(key));
  const hosts = registries
    .map(({ url }) => new URL(url).host)
    .filter((host) => host !== PUBLIC_HOST && logins.some((key) => key.startsWith(`//${host}/`)));
  if (hosts.length === 0) return [];
  return [
    `Your npm login for ${listed([...new Set(hosts)])} stays outside, so packages that need it will not install.`,
  ];
}

function proxyNotes(settings: NpmSettings, host: HostContext): string[] {
  const configured = ["https-proxy", "proxy"].some((key) => (setting(settings, key) ?? "false") !== "false");
  if (!configured && !PROXY_VARIABLES.some((name) => host.env[name])) return [];
  return ["npm is set to use a proxy, but this version of Cordon connects to the registry directly."];
}
