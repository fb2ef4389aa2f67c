// The file's `mcp` key.
import type { Capability } from "../../core/capability.ts";
import { expandHome } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import { type McpGrant, type McpServer, remoteCapability, type StdioServer } from "../../core/mcp.ts";
import type { HostRule, ToolSettings } from "../../core/policy.ts";
import { type AllowedEntry, resolveAllowEntry } from "../allow.ts";
import { refuseIfDenied } from "../coverage.ts";
import { type PolicySource, placeOf } from "../document.ts";
import { resolveEnvironment } from "../environment.ts";
import { at, didYouMean, placed, refusal } from "../problems.ts";
import type { PolicyDocument } from "../schema.ts";
import { parseTimeLimit } from "../time-limit.ts";
import { mergeTools } from "../tools.ts";

export type WrittenServer = NonNullable<PolicyDocument["mcp"]>[string];

export interface ResolvedServers {
  servers: McpServer[];
  /** By server: what its presets' tools need inside. */
  tools: Record<string, ToolSettings>;
  /** What the entries of their network lists opened. */
  opened: AllowedEntry[];
  /** The logins of their presets. */
  logins: Capability[];
  notes: string[];
}

const NAME = /^(?=.{1,32}$)[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$/;
const DEFAULT_TIMEOUT = 60_000;
const STDIO_KEYS = ["env", "pass_env", "network", "capabilities", "project"] as const;
const CREDENTIAL_KEYS = ["auth", "expires"] as const;

export function resolveServers(
  source: PolicySource,
  deny: HostRule[],
  projectRoot: string,
  host: HostContext,
): ResolvedServers {
  const resolved: ResolvedServers = { servers: [], tools: {}, opened: [], logins: [], notes: [] };
  for (const [name, written] of Object.entries(source.document.mcp ?? {})) {
    const grant = grantOf(source, name, written);
    const { rule } = grant;
    checkKind(source, rule, written);
    if (!written.tools)
      resolved.notes.push(`${rule} lists no tools, so none is shown. See them with: cordon mcp tools`);
    if (written.url !== undefined) {
      const capability = written.credential && remoteCapability(name);
      resolved.servers.push({ ...grant, url: written.url, ...(capability && { capability }) });
      continue;
    }
    const opened = (written.network?.allow ?? []).map((entry, index) => {
      const key = `${rule}.network.allow[${index}]`;
      return at(placeOf(source, key), () => {
        const one = resolveAllowEntry(entry, key, projectRoot, host);
        refuseIfDenied(one.rules, deny);
        return one;
      });
    });
    const logins = loginsOf(rule, opened);
    resolved.servers.push(stdioServer(source, grant, written, opened, logins, host.home));
    resolved.tools[name] = mergeTools(opened.map(({ tools }) => tools));
    resolved.opened.push(...opened);
    resolved.logins.push(...logins);
    resolved.notes.push(...opened.flatMap(({ notes }) => notes ?? []));
  }
  return resolved;
}

function grantOf(source: PolicySource, name: string, written: WrittenServer): McpGrant {
  const rule = `mcp.${name}`;
  if (!NAME.test(name)) {
    const remedy = "Use up to 32 letters and digits, with single - or _ between them.";
    throw placed(placeOf(source, rule), refusal("This cannot be a server's name.", remedy));
  }
  const { tools = [], resources = true, prompts = true, sampling = false, timeout } = written;
  const patience = at(placeOf(source, `${rule}.timeout`), () =>
    timeout === undefined ? DEFAULT_TIMEOUT : parseTimeLimit(timeout, "Use a shorter time."),
  );
  return { name, rule, tools, resources, prompts, sampling, timeout: patience };
}

function checkKind(source: PolicySource, rule: string, written: WrittenServer): void {
  const refuse = (key: string | undefined, message: string, remedy: string): void => {
    if (key !== undefined) throw placed(placeOf(source, key ? `${rule}.${key}` : rule), refusal(message, remedy));
  };
  const firstOf = (keys: readonly (keyof WrittenServer)[]): string | undefined =>
    keys.find((key) => written[key] !== undefined);
  if ((written.command === undefined) === (written.url === undefined)) {
    refuse("", "A server has either a command or a url.", "Write command: [PROGRAM, ARGUMENT] or url: https://…");
  } else if (written.url === undefined) {
    const remedy = "A program gets the use of a credential through capabilities: [NAME].";
    refuse(firstOf(["credential", ...CREDENTIAL_KEYS]), "This key is for a server with a url.", remedy);
    if (!written.command?.[0] || written.command.some((word) => word.includes("\0"))) {
      refuse("command", "This cannot be run.", "Start with a program, and use no NUL character.");
    }
  } else {
    refuse(firstOf(STDIO_KEYS), "This key is for a server with a command.", "Remove it.");
    if (!written.credential) refuse(firstOf(CREDENTIAL_KEYS), "There is no credential.", "Add one, or remove this.");
  }
}

/** Named apart from the agent's, which come and go with `cordon allow`. */
function loginsOf(rule: string, opened: AllowedEntry[]): Capability[] {
  const logins = opened
    .flatMap(({ capabilities }) => capabilities)
    .map((login): Capability => ({ ...login, name: `${rule}.${login.name}`, isReserved: true }));
  return logins.filter(({ name }, index) => logins.findIndex((other) => other.name === name) === index);
}

function stdioServer(
  source: PolicySource,
  grant: McpGrant,
  written: WrittenServer,
  opened: AllowedEntry[],
  logins: Capability[],
  home: string,
): StdioServer {
  const known = Object.keys(source.document.capabilities ?? {});
  for (const [index, name] of (written.capabilities ?? []).entries()) {
    if (known.includes(name)) continue;
    throw placed(
      placeOf(source, `${grant.rule}.capabilities[${index}]`),
      refusal(`There is no capability named ${name}.`, didYouMean(name, known) ?? "Add it under capabilities."),
    );
  }
  return {
    ...grant,
    // A word need not be a path, so a tilde alone stays.
    command: (written.command ?? []).map((word) => (word === "~" ? word : expandHome(word, home))),
    ...resolveEnvironment(source, [], written, `${grant.rule}.`),
    project: written.project ?? "staged",
    allow: opened.flatMap(({ rules }) => rules),
    capabilities: [...new Set(written.capabilities), ...logins.map(({ name }) => name)],
  };
}
