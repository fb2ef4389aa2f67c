import { relative, resolve } from "node:path";
import { type Capability, presetOf } from "../../core/capability.ts";
import { isFile, isWithin, realOrSame } from "../../core/files.ts";
import { type HostContext, operatorOf } from "../../core/host-context.ts";
import { isStdio, type StdioServer } from "../../core/mcp.ts";
import type { Policy } from "../../core/policy.ts";
import { type PolicySource, placeOf } from "../document.ts";
import { mountPath } from "../mounts.ts";
import { placed, refusal } from "../problems.ts";
import type { PolicyRequest } from "../request.ts";
import { placesOf } from "./credential.ts";

const SYSTEM_FOLDERS = /^\/(usr|s?bin|lib[^/]*|nix\/store|gnu\/store)\//;
const MOVE_IT = "Move it to a folder that the sandbox does not see, such as ~/.config.";

/** Refuses what would show a credential. Its files in the project are hidden, and its command's are protected. */
export function withCredentialsKeptOut(
  policy: Policy,
  source: PolicySource | undefined,
  request: PolicyRequest,
  projectRoot: string,
  host: HostContext,
): Policy {
  const capabilities = (policy.capabilities ?? []).filter(({ spec }) => !presetOf(spec));
  const hide = new Set(policy.workspace.hide);
  const protect = new Set(policy.workspace.protect);
  const patternOf = (path: string): string => `./${relative(projectRoot, path)}`;
  checkVariables(capabilities, policy, source, request, host);
  for (const server of policy.mcp?.filter(isStdio) ?? []) checkServer(server, capabilities, source, host);
  for (const capability of capabilities) {
    for (const file of placesOf(capability.spec, operatorOf(host)).files) {
      checkFile(realOrSame(file), capability, policy, source, projectRoot, host);
      for (const path of inProject(file, projectRoot)) hide.add(patternOf(path));
    }
    for (const path of commandFiles(capability, projectRoot, host)) protect.add(patternOf(path));
  }
  return { ...policy, workspace: { ...policy.workspace, hide: [...hide], protect: [...protect] } };
}

/** The project's files that a credential's command names. They run on the host, or steer what does. */
export function commandFiles({ spec, folder }: Capability, projectRoot: string, host: HostContext): string[] {
  return placesOf(spec, host)
    .commands.flat()
    .map((word) => resolve(folder, word))
    .filter(isFile)
    .flatMap((path) => inProject(path, projectRoot));
}

function checkVariables(
  capabilities: Capability[],
  policy: Policy,
  source: PolicySource | undefined,
  request: PolicyRequest,
  host: HostContext,
): void {
  const isSet = (name: string): boolean => policy.passEnv.includes(name) || Object.hasOwn(policy.env, name);
  const placeOfVariable = (name: string): string => {
    if (request.env?.some((flag) => flag.split("=")[0] === name)) return "--env";
    const index = source?.document.pass_env?.indexOf(name) ?? -1;
    return placeOf(source, index < 0 ? `env.${name}` : `pass_env[${index}]`);
  };
  const tokenHolders = new Map<string, Capability>();
  for (const capability of capabilities) {
    const { spec, rule } = capability;
    // A tenant can pass no variable, and must not learn this one's name by setting it.
    const exposed = host.operator ? undefined : placesOf(spec, host).variables.find(isSet);
    if (exposed) {
      const remedy = capability.agent
        ? `Remove it: ${capability.agent} gets a token in its place.`
        : "Remove it. To give a tool something in its place, use the capability's token_env.";
      throw placed(placeOfVariable(exposed), refusal(`${exposed} holds the credential of ${rule}.`, remedy));
    }
    const name = spec.token_env;
    if (name === undefined || capability.isReserved) continue;
    const first = tokenHolders.get(name) ?? capability;
    const message = `${name} is also the token_env of ${first.rule}.`;
    if (isSet(name)) throw placed(placeOfVariable(name), refusal(message, "Keep one of the two."));
    // The variable holds the first one's token, which also serves others that require none.
    if (first !== capability && (spec.require_token || spec.kind !== first.spec.kind)) {
      throw placed(placeOf(source, `${rule}.token_env`), refusal(message, "Give each capability its own variable."));
    }
    tokenHolders.set(name, first);
  }
}

/** A server is no more trusted than the agent, and has variables of its own. */
function checkServer(
  server: StdioServer,
  capabilities: Capability[],
  source: PolicySource | undefined,
  host: HostContext,
): void {
  const refuse = (key: string, message: string, remedy: string): never => {
    throw placed(placeOf(source, `${server.rule}.${key}`), refusal(message, remedy));
  };
  const tokenHolders = new Map<string, string>();
  for (const { name, spec, rule } of capabilities) {
    const exposed = placesOf(spec, host).variables.find((variable) => server.passEnv.includes(variable));
    if (exposed) {
      refuse("pass_env", `${exposed} holds the credential of ${rule}.`, "Give the server that capability instead.");
    }
    const variable = spec.token_env;
    if (variable === undefined || !server.capabilities.includes(name)) continue;
    const message = `${variable} is also the token_env of ${rule}.`;
    if (Object.hasOwn(server.env, variable)) refuse(`env.${variable}`, message, "Keep one of the two.");
    if (server.passEnv.includes(variable)) refuse("pass_env", message, "Keep one of the two.");
    if ((tokenHolders.get(variable) ?? spec.kind) !== spec.kind) {
      refuse("capabilities", message, "Give each capability its own variable.");
    }
    tokenHolders.set(variable, spec.kind);
  }
}

function checkFile(
  real: string,
  { rule }: Capability,
  policy: Policy,
  source: PolicySource | undefined,
  projectRoot: string,
  host: HostContext,
): void {
  for (const [index, entry] of (source?.document.mounts ?? []).entries()) {
    if (!source || !isWithin(real, realOrSame(mountPath(entry, source, host.home)))) continue;
    throw placed(
      placeOf(source, `mounts[${index}]`),
      refusal(`This would show ${real}, the credential of ${rule}.`, "Show a narrower path, or move the file."),
    );
  }
  const isShownAnyway = isWithin(real, projectRoot)
    ? relative(projectRoot, real).split("/").includes(".git")
    : policy.image === "host" && SYSTEM_FOLDERS.test(real);
  if (isShownAnyway) {
    throw placed(placeOf(source, `${rule}.credential`), refusal(`${real} cannot be hidden from the sandbox.`, MOVE_IT));
  }
}

/** A path as it is spelled and where it leads, as far as those lie in the project. */
function inProject(path: string, projectRoot: string): string[] {
  return [...new Set([path, realOrSame(path)])].filter((one) => one !== projectRoot && isWithin(one, projectRoot));
}
