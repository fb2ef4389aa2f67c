import { existsSync, realpathSync } from "node:fs";
import { relative, resolve } from "node:path";
import { CordonError } from "../core/errors.ts";
import type { RecordedSource } from "../core/event.ts";
import { isWithin } from "../core/files.ts";
import type { HostContext } from "../core/host-context.ts";
import type { Policy, ToolSettings } from "../core/policy.ts";
import type { Progress } from "../core/progress.ts";
import type { ReadStamps } from "../core/tree.ts";
import { agentOf } from "../policy/agents/find.ts";
import type { ResolvedAgent } from "../policy/agents/resolve.ts";
import type { PolicySource } from "../policy/document.ts";
import { loadPolicy, type PolicyRequest } from "../policy/load.ts";
import { NO_AGENT } from "../policy/request.ts";
import { mergeTools } from "../policy/tools.ts";
import type { PreparedImage } from "../sandbox/image/types.ts";
import { planOwnWorkspace, planWorkspace, type WorkspacePlan } from "../workspace/plan.ts";
import { findProject, type Project } from "../workspace/project.ts";
import type { BrokerSource } from "./broker/lender.ts";
import { checkName } from "./names.ts";
import type { PodOptions } from "./pod/run-pod.ts";
import { scratchOf } from "./scratch.ts";
import { type SelectedRun, selectRun } from "./select.ts";
import type { Standby } from "./standby.ts";
import { type OwnWorkspace, type RunInfo, type RunStore, runState } from "./store.ts";

export interface RunRequest {
  /** Empty for a shell. */
  argv: string[];
  policy: PolicyRequest;
  name?: string;
  from?: string;
  /** The program's name can choose an agent's preset, which uses the login of this process's user. */
  knowsAgents?: boolean;
  /** Start from this project's latest run, if it has one. Left out: an agent starts from its own last run. */
  continue?: boolean;
  /** Hears of slow first-time work, such as a download. */
  progress?: Progress;
  /** It starts no command, so `argv` stays empty. */
  isIdle?: boolean;
  /** Who asks, if not this process's user. */
  user?: string;
  tags?: Record<string, string>;
  /** Takes the project's place. A run that starts from one with such a workspace needs none. */
  own?: OwnWorkspace;
  source?: RecordedSource;
  /** Takes the place of `from`: a run as it once was. */
  snapshot?: SelectedRun;
  /** Left out: the run has a broker to itself. */
  brokers?: BrokerSource;
  /** Has the run wait, built but with an empty record, until someone claims it. */
  standby?: Standby;
  /** Left out: the sandbox is on this machine. */
  pods?: PodOptions;
  /** Ends the wait for a Pod. */
  signal?: AbortSignal;
}

/** All that is settled before anything of a run is created. */
export interface RunPlan {
  project: Project;
  own?: OwnWorkspace;
  /** The host folder that a project's settings are read from. */
  settingsRoot: string;
  cwd: string;
  /** Kept to read the policy again. */
  request: PolicyRequest;
  written?: PolicySource;
  policy: Policy;
  agent?: ResolvedAgent;
  /** Missing if the root is the host's. */
  image?: PreparedImage;
  workspace: WorkspacePlan;
  tools: ToolSettings;
  /** The same for each MCP server with a command, by its name. */
  serverTools?: Record<string, ToolSettings>;
  /** What the policy adds to each process's environment. */
  env: Record<string, string>;
  links: Record<string, string>;
  from?: SelectedRun;
  /** In a run that is taken over: what `cordon allow` had added. */
  allowedLive?: string[];
  /** For the person, about what will not work inside. */
  notes: string[];
}

/** With no network, npm would spend more than a minute on retries before it says so. */
export const OFFLINE_TOOLS: ToolSettings = { env: { npm_config_fetch_retries: "0" }, homeFiles: {} };

export interface PlanHelpers {
  readStamps?: ReadStamps;
  /** Hears the policy as soon as it is known. */
  onPolicy?(policy: Policy): Promise<void>;
}

export async function planRun(
  host: HostContext,
  store: RunStore,
  request: RunRequest,
  { readStamps, onPolicy }: PlanHelpers = {},
): Promise<RunPlan> {
  const named = request.snapshot ?? (request.from === undefined ? undefined : selectRun(host, request.from));
  const own = request.own ?? (named?.run.own && { base: named.run.own.base });
  if (own) store.prepare();
  const bases = own && (await import("./bases.ts"));
  const project = bases ? bases.ownProject(host, own) : findProject(host);
  const settingsRoot = bases ? bases.emptyFolder(host.stateDir) : project.root;
  const agent = request.knowsAgents ? (request.policy.agent ?? agentOf(request.argv, settingsRoot, host)) : undefined;
  const [policyRequest, loaded] =
    agent === undefined || agent === NO_AGENT
      ? [request.policy, await loadPolicy(request.policy, settingsRoot, host)]
      : await (await import("./agent/choose.ts")).loadAgentPolicy(
          agent,
          request.argv,
          request.policy,
          settingsRoot,
          host,
        );
  const { policy } = loaded;
  await onPolicy?.(policy);
  if (!own) store.prepare(project.root);
  if (request.name !== undefined) checkName(store, request.name);
  const continued = request.knowsAgents && !named && request.continue === undefined ? policy.agent?.name : undefined;
  const latest = continued ? lastRunOf(continued, store, project) : request.continue && store.latest(project.root);
  const from = await earlierRun(store, project, latest || undefined, named);
  // Before the run exists, so that a pull that is interrupted leaves none behind.
  const image =
    policy.image === "host"
      ? undefined
      : await (await import("./image.ts")).imageFor(host, policy, settingsRoot, request.progress);
  const workspace = await (project.base
    ? planOwnWorkspace(project.root, project.base, policy.workspace, host)
    : planWorkspace(project, policy.workspace, host, readStamps));
  const cwd = own ? project.root : realpathSync.native(host.cwd);
  const passed = policy.passEnv.flatMap((name) => (host.env[name] === undefined ? [] : [[name, host.env[name]]]));
  const isOffline =
    policy.network.allow.length === 0 &&
    policy.network.unlisted === "deny" &&
    !policy.capabilities?.some(({ isReserved }) => !isReserved);
  return {
    project,
    own,
    settingsRoot,
    cwd,
    request: policyRequest,
    agent: loaded.agent,
    written: loaded.written,
    policy,
    image,
    workspace,
    tools: mergeTools([workspace.tools, loaded.tools, ...(isOffline ? [OFFLINE_TOOLS] : [])]),
    env: { ...Object.fromEntries(passed), ...policy.env },
    serverTools: loaded.serverTools,
    links: own ? {} : projectLink(host, cwd, project.root),
    from,
    notes: [
      ...(loaded.upstreamNotes ?? []),
      ...(image?.notes ?? []),
      ...workspace.warnings,
      ...(request.continue && !from ? ["there are no files of an earlier run, so this one starts fresh"] : []),
      ...(continued && from ? [`continuing ${continued}'s run ${from.run.id}; --fresh starts anew`] : []),
    ],
  };
}

/** If that one was removed, an older one is not brought back. */
function lastRunOf(agent: string, store: RunStore, { root }: Project): RunInfo | undefined {
  const last = store.list().find((run) => run.project === root && run.agent === agent && runState(run) !== "running");
  return last && store.latest(root, ({ id }) => id === last.id);
}

async function earlierRun(
  store: RunStore,
  project: Project,
  latest: RunInfo | undefined,
  named?: SelectedRun,
): Promise<SelectedRun | undefined> {
  const run = named?.run ?? latest;
  if (!run) return undefined;
  const folder = named?.folder ?? store.folderOf(run.id);
  if (!existsSync(scratchOf(folder)) && (await import("../workspace/state.ts")).changeState(folder) === "none") {
    if (!named) return undefined;
    throw new CordonError(`The files of run ${run.id} have been removed.`, {
      remedy: "Start without --from.",
      code: "conflict",
    });
  }
  if (run.project !== project.root || Boolean(run.own) !== Boolean(project.base)) {
    throw new CordonError(`Run ${run.id} belongs to another project, ${run.project}.`, {
      remedy: "Change to that folder.",
      code: "conflict",
    });
  }
  return { run, folder };
}

/** A person who came in through a symbolic link goes on using that spelling in paths. */
function projectLink(host: HostContext, cwd: string, root: string): Record<string, string> {
  const typed = host.env.PWD;
  if (!typed?.startsWith("/") || typed === cwd) return {};
  const link = resolve(typed, relative(cwd, root));
  try {
    return !isWithin(link, root) && realpathSync.native(link) === root ? { [link]: root } : {};
  } catch {
    return {};
  }
}
