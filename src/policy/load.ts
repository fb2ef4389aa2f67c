import { lstatSync } from "node:fs";
import { resolve } from "node:path";
import { errorCode, errorMessage } from "../core/errors.ts";
import { realOrSame } from "../core/files.ts";
import type { HostContext } from "../core/host-context.ts";
import type { NetworkPolicy, Policy, ToolSettings } from "../core/policy.ts";
import type { ResolvedAgent } from "./agents/resolve.ts";
import type { Ceiling } from "./ceiling/read.ts";
import type { PolicySource } from "./document.ts";
import { effectivePolicy } from "./effective.ts";
import { refusal } from "./problems.ts";
import { findProjectPolicy, policiesIn, readNamedFile, readProjectFile } from "./read-file.ts";
import type { PolicyRequest } from "./request.ts";
import { openSource } from "./source.ts";

export type { PolicyRequest } from "./request.ts";
export { withoutSecrets } from "./secrets.ts";

const CEILING_PATH = "/etc/cordon/policy.yaml";

export interface BoundedHost extends HostContext {
  /** A tenant's. It holds besides the administrator's. */
  ceiling?: Ceiling;
}

export interface LoadedPolicy {
  policy: Policy;
  /** The file that it came from, if any. */
  source?: string;
  /** What it was made from. */
  written?: PolicySource;
  tools: ToolSettings;
  /** The same for each MCP server with a command, by its name. */
  serverTools?: Record<string, ToolSettings>;
  agent?: ResolvedAgent;
  /** Sentences for the person, about settings around the run that it does not follow. */
  upstreamNotes?: string[];
}

/** The effective policy of a run: the named file or the project's own, and the flags. */
export async function loadPolicy(
  request: PolicyRequest,
  projectRoot: string,
  host: BoundedHost,
  ceilingPath: string = CEILING_PATH,
): Promise<LoadedPolicy> {
  const ceilings = host.ceiling ? [host.ceiling] : [];
  if (isPresent(ceilingPath)) ceilings.push(await (await import("./ceiling/read.ts")).readCeiling(ceilingPath));
  const source =
    request.inline ??
    (await (request.file === undefined ? projectSource(projectRoot, host) : namedSource(request.file, host)));
  const { policy, tools, serverTools, agent, notes } =
    ceilings.length > 0
      ? await (await import("./ceiling/bound.ts")).boundedPolicy(ceilings, source, request, projectRoot, host)
      : await effectivePolicy(source, request, projectRoot, host);
  if (request.file === undefined && !request.inline) notes.push(...overlookedPolicies(projectRoot, host));
  if (host.operator) markRemote(policy.network);
  const idle = policy.workspace.sensitive ? undefined : policy.rules.find(({ when }) => when?.includes("run.tainted"));
  if (idle) notes.push(`The rule ${idle.name} reads run.tainted, which stays false: workspace.sensitive is empty.`);
  return { policy, source: source?.path, written: source, tools, serverTools, agent, upstreamNotes: notes };
}

/** A fixed address can be the server's own, and without a list a caller could allow any port there. */
function markRemote(network: NetworkPolicy): void {
  network.isRemote = true;
  if (network.ceiling || Object.keys(network.hosts).length === 0) return;
  throw refusal("A ceiling sets network.hosts, and none sets network.allow.", "The operator must add that list.");
}

function namedSource(file: string, host: HostContext): Promise<PolicySource> {
  if (file === "") throw refusal("--policy was given an empty name.", "Name a policy file.");
  const path = resolve(host.cwd, file);
  return openSource(path, readNamedFile(path), host.stateDir);
}

async function projectSource(projectRoot: string, host: HostContext): Promise<PolicySource | undefined> {
  const path = findProjectPolicy(projectRoot);
  if (!path) return undefined;
  const source = await openSource(path, readProjectFile(path), host.stateDir);
  const { requireTrust } = await import("./trust.ts");
  await requireTrust(source, projectRoot, host);
  return source;
}

function overlookedPolicies(projectRoot: string, host: HostContext): string[] {
  if (host.cwd === projectRoot || realOrSame(host.cwd) === projectRoot) return [];
  return policiesIn(host.cwd).map(
    (path) => `${path} is not used: it is not at the project's top. Name it with --policy.`,
  );
}

/** Running as if an administrator's ceiling were not there would raise it. */
function isPresent(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
  } catch (error) {
    if (errorCode(error) === "ENOTDIR") return false;
    throw refusal(
      `Cannot tell whether ${path} exists: ${errorMessage(error)}`,
      "Ask the administrator to make it readable.",
    );
  }
}
