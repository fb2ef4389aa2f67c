import { basename } from "node:path";
import { baseUrl, VENDORS } from "../../broker/providers/model/vendors.ts";
import { hookCommandInRun } from "../../core/hook.ts";
import { MCP_URL } from "../../core/network.ts";
import { redactor } from "../../core/redact.ts";
import { fileEntry, HOME_TREE, type TreeEntry } from "../../core/tree.ts";
import { withFlags } from "../../policy/agents/arguments.ts";
import { briefing } from "../../policy/agents/briefing.ts";
import { optionalLayers } from "../../policy/agents/layers.ts";
import { keysOf } from "../../policy/agents/logins.ts";
import { OwnSettings } from "../../policy/agents/own-settings.ts";
import { filled } from "../../policy/agents/placeholders.ts";
import type { ResolvedAgent } from "../../policy/agents/resolve.ts";
import type { Additions } from "../../policy/agents/schema.ts";
import type { RunParts } from "../start.ts";
import { AgentHome, type HomeFile } from "./home.ts";

/** Claude Code knows a key that it may use by this many characters at its end. */
const TOKEN_END = 20;
/** Agents run `npm test` all day, and its look for a newer npm would end each run with a refusal. */
const QUIET_TOOLS = { npm_config_update_notifier: "false" };

/** What the commands in a run's main container get from its agent's preset. */
export interface RunAgent {
  env: Record<string, string>;
  /** The command with the preset's flags, if its program is the agent. */
  command(argv: string[]): string[];
}

/** Writes the agent's files anew, whatever an earlier run of the chain has made of them. */
export async function prepareAgent(parts: RunParts, agent: ResolvedAgent): Promise<RunAgent> {
  const { host, plan, sandbox } = parts;
  const { preset } = agent;
  const layers = layersOf(parts, agent);
  const own = new OwnSettings(preset, plan.settingsRoot, host);
  const keys = keysOf(preset, own).map((key, index) => [`KEY_${index}`, key]);
  const home = new AgentHome(own, redactor({ ...host.env, ...Object.fromEntries(keys) }));
  for (const path of preset.copy ?? []) home.copy(path);
  for (const path of new Set(layers.flatMap(({ files = {} }) => Object.keys(files)))) {
    home.make(
      path,
      layers.flatMap(({ files }) => files?.[path] ?? []),
    );
  }
  // What the person has removed since an earlier run must go from that run's HOME too.
  const outdated = plan.from ? (preset.copy ?? []) : [];
  await sandbox.files.importTree(HOME_TREE, entriesOf(outdated, home.files));
  plan.notes.push(...home.notes);
  const flags = layers.flatMap((layer) => layer.arguments ?? []);
  return {
    env: Object.assign({}, QUIET_TOOLS, ...layers.map(({ env }) => env)),
    command: ([program = "", ...args]) => [
      program,
      ...(basename(program) === preset.name ? withFlags(args, flags, preset) : args),
    ],
  };
}

/** The parts of the preset that this run calls for, with their placeholders filled. */
function layersOf({ host, plan, capabilities }: RunParts, { preset, logins }: ResolvedAgent): Additions[] {
  const { policy, project, cwd } = plan;
  const values = {
    home: host.home,
    project: project.root,
    cwd,
    briefing: briefing(policy),
    mcp_url: MCP_URL,
    hook: preset.with_hook ? hookCommandInRun(preset.with_hook.protocol) : "",
  };
  const ofLogins = logins.flatMap((login, index) => {
    const spec = policy.capabilities?.find(({ name }) => name === policy.agent?.models[index])?.spec;
    if (spec?.kind !== "model") return [];
    const variable = spec.token_env ?? VENDORS[spec.api].keyVariable;
    const token = capabilities.tools.env[variable] ?? "";
    const ofLogin = { token, token_end: token.slice(-TOKEN_END), token_env: variable, url: baseUrl(spec) };
    // The policy's own capability can have put its token where the agent does not look.
    return filled({ ...login, env: { [login.token_env]: "{{token}}", ...login.env } }, { ...values, ...ofLogin });
  });
  return [filled(preset, values), ...ofLogins, ...filled(optionalLayers(preset, policy), values)];
}

async function* entriesOf(outdated: string[], files: Map<string, HomeFile>): AsyncGenerator<TreeEntry> {
  for (const path of outdated) yield { kind: "deleted", path };
  for (const [path, { content, mode }] of files) yield fileEntry(path, mode, content);
}
