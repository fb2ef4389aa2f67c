import { DenialTally } from "../audit/denials.ts";
import type { Emit } from "../core/event.ts";
import type { HostContext } from "../core/host-context.ts";
import type { Enforcement } from "../core/limits.ts";
import type { Policy, ToolSettings } from "../core/policy.ts";
import { ownIdentity } from "../core/process-identity.ts";
import type { TappedRequest } from "../core/tap.ts";
import { HOME_TREE, type TreeEntry } from "../core/tree.ts";
import type { ModelObserver } from "../observe/model/observer.ts";
import { withoutSecrets } from "../policy/load.ts";
import { mergeTools } from "../policy/tools.ts";
import type { RecordWriter } from "../record/writer.ts";
import { type Launcher, startLauncher } from "../sandbox/container/launcher.ts";
import { removeScratch } from "../sandbox/container/scratch.ts";
import type { Container, ContainerOptions, Sandbox } from "../sandbox/sandbox.ts";
import { beginChanges } from "../workspace/begin.ts";
import { ActionPolicy } from "./action-policy.ts";
import type { RunAgent } from "./agent/prepare.ts";
import { startBackEnd } from "./back-end.ts";
import { RunCapabilities } from "./capabilities.ts";
import type { Concealer } from "./concealed.ts";
import { RunEffects } from "./effects.ts";
import type { ExecGuard } from "./exec-guard.ts";
import { FindingsWatch } from "./findings-watch.ts";
import { serveHooks } from "./hooks.ts";
import { modelPlaces, observeModels } from "./intent.ts";
import type { RunMcp } from "./mcp/index.ts";
import { createRun } from "./names.ts";
import { RunNetwork } from "./network.ts";
import { planRun, type RunPlan, type RunRequest } from "./plan.ts";
import type { RunPod } from "./pod/run-pod.ts";
import { scratchOf } from "./scratch.ts";
import { shellFor } from "./shell.ts";
import { type RunInfo, RunStore, timesOf } from "./store.ts";
import { TlsTrust } from "./tls-trust.ts";
import { Watchdog } from "./watchdog.ts";
import { witnessed } from "./witness.ts";

const MOST_HIDDEN_PATHS_RECORDED = 100;

/** The layers of one run, joined and idle. */
export interface RunParts {
  host: HostContext;
  store: RunStore;
  info: RunInfo;
  folder: string;
  plan: RunPlan;
  /** Only in a run whose sandbox is on a worker. */
  pod?: RunPod;
  sandbox: Sandbox;
  container: Container;
  /** What every container of the workload is made with. */
  containerOptions: ContainerOptions;
  network: RunNetwork;
  capabilities: RunCapabilities;
  actions: ActionPolicy;
  /** Only in a run with `exec` rules. */
  execGuard: ExecGuard | undefined;
  endHooks(): Promise<void>;
  effects: RunEffects;
  /** Only in a run that can reach a model. */
  models: ModelObserver | undefined;
  /** Only in a run with `mcp` servers. */
  mcp?: RunMcp;
  trust: TlsTrust;
  watchdog: Watchdog;
  enforced: Enforcement;
  record: RecordWriter;
  emit: Emit;
  /** Resolves once the event is on the disk. */
  recordDurably: Emit;
  /** Keeps the secrets among a command's own variables out of the record. */
  conceal(env: Record<string, string>): Promise<void>;
  denials: DenialTally;
  findings: FindingsWatch;
  /** Only in a run with an agent's preset. */
  agent?: RunAgent;
  /** Only in a run that can become tainted. */
  endTaintWatch?: () => void;
  /** Gives back what the sandbox held on the machine, once it has stopped. `later` does not wait for its files to go. */
  release(later?: boolean): Promise<void>;
}

/** Starts every layer. If one cannot start, nothing of the run is left. */
export async function startParts(host: HostContext, request: RunRequest): Promise<RunParts> {
  const launcher = request.pods ? undefined : await startLauncher(host, request.isIdle);
  const undo: (() => unknown)[] = launcher ? [launcher.stop] : [];
  try {
    const store = new RunStore(host.stateDir);
    let { brokers } = request;
    const plan = await planRun(host, store, request, {
      readStamps: launcher?.readStamps,
      // A broker takes longer to start than all the rest. It holds nothing until it is asked to prepare.
      async onPolicy({ capabilities }: Policy): Promise<void> {
        if (brokers || request.pods || !capabilities?.length) return;
        const own = (await import("./broker/lender.ts")).ownBroker();
        undo.push(() => own.borrow().stop());
        brokers = own;
      },
    });
    // Before the run exists, so that a first boot that is interrupted leaves none behind.
    if (launcher && plan.policy.isolation === "vm")
      await (await import("./vm.ts")).prepareVm(host, plan.policy, request.progress);
    if (plan.from) await (await import("./refresh.ts")).refreshChanges(host, plan.from);
    const info = await createRun(store, {
      name: request.name,
      project: plan.project.root,
      argv: request.argv.length > 0 || request.isIdle ? request.argv : [await shellFor(host, plan.image)],
      ...timesOf(plan.policy),
      user: request.user ?? host.user,
      cwd: plan.cwd === plan.project.root ? undefined : plan.cwd,
      tags: request.tags,
      own: plan.own,
      isWarm: request.standby && true,
      from: plan.from?.run.id,
      agent: plan.policy.agent?.name,
      supervisor: ownIdentity(),
    });
    const folder = store.folderOf(info.id);
    undo.push(
      () => store.remove(info.id),
      () => removeScratch(scratchOf(folder)),
    );
    if (plan.own?.base) {
      const { holdBase, releaseBase } = await import("./bases.ts");
      holdBase(host.stateDir, plan.own, info.id);
      undo.push(() => releaseBase(host.stateDir, plan.own, info.id));
    }
    const basics = { host, store, info, folder, plan };
    const { pods, signal } = request;
    // A Pod's run is taken over if this process dies, so it is not removed then.
    if (pods) store.markStarted(info.id);
    const pod = pods && (await (await import("./pod/run-pod.ts")).RunPod.claim(basics, pods, undo, signal));
    const parts = await joinLayers({ ...basics, pod }, { ...request, brokers }, launcher, undo);
    store.markStarted(info.id);
    return parts;
  } catch (error) {
    for (const step of undo.reverse())
      await Promise.resolve()
        .then(step)
        .catch(() => {});
    throw error;
  }
}

export type Basics = Pick<RunParts, "host" | "store" | "info" | "folder" | "plan" | "pod">;

export async function joinLayers(
  basics: Basics,
  request: Partial<RunRequest>,
  launcher: Launcher | undefined,
  undo: (() => unknown)[],
): Promise<RunParts> {
  const { host, info, folder, plan, pod } = basics;
  const past = pod?.resumed?.past;
  const { project, policy, workspace } = plan;
  const trust = new TlsTrust(host);
  const capabilities = new RunCapabilities(info.id, host, request.brokers, pod?.brokerSession);
  undo.push(() => capabilities.close(pod?.leavesGrants(true)));
  const places = modelPlaces(policy);
  // The authority is made while the broker's process starts.
  const [, trusting] = await Promise.all([
    capabilities.prepare(policy.capabilities ?? [], policy.network),
    trust.extend(plan.tools, policy, places.length > 0),
  ]);
  const mcp = policy.mcp && (await (await import("./mcp/prepare.ts")).prepareMcp(plan, host, trust, capabilities));
  const tools = mergeTools([trusting, capabilities.tools, ...(mcp ? [mcp.tools] : [])]);
  const { sandbox, release } = await startBackEnd(
    { ...basics, launcher, tools, apart: mcp?.apart, progress: request.progress },
    undo,
  );

  const denials = new DenialTally();
  const findings = new FindingsWatch();
  let concealer: Concealer | undefined;
  const conceal = async (env: Record<string, string>, isOfRun?: boolean): Promise<void> => {
    if (Object.keys(env).length === 0 && !policy.rules.some((rule) => rule.on === "tool")) return;
    const { Concealer } = await import("./concealed.ts");
    concealer ??= new Concealer();
    concealer.add(env, isOfRun);
  };
  const emit: Emit = (given) => {
    const event = concealer?.conceal(given) ?? given;
    denials.add(event);
    const written = record.emit(witnessed(event, sandbox.enforced));
    findings.note(event, written);
    pod?.note(event, written);
    return written;
  };
  const recordDurably: Emit = async (event) => {
    await emit(event);
    await record.seal();
  };
  const isCi = !["", "0", "false"].includes(host.env.CI ?? "");
  const actions = await ActionPolicy.create(policy, { run: info, record: recordDurably, isCi });
  const hasExecRules = policy.rules.some((rule) => rule.on === "exec");
  const execGuard = hasExecRules ? new (await import("./exec-guard.ts")).ExecGuard(actions, emit) : undefined;
  const models = places.length > 0 ? await observeModels(places, policy, plan.env, emit) : undefined;
  const needsRequests = (name: string, port: number): boolean =>
    parts.models?.watches(name, port) || actions.needsRequests(name, port);
  const gatewayOptions = {
    policy: policy.network,
    emit,
    judge: actions.judge,
    needsRequests,
    authority: trust.authority,
    broker: capabilities,
    tap: (tapped: TappedRequest) => parts.models?.tap(tapped),
    reach: mcp?.reach,
    sentBefore: past?.sent,
  };
  const network = new RunNetwork(gatewayOptions);
  undo.push(() => network.close());
  const endHooks = serveHooks(network, { actions, policy, env: plan.env, emit });
  const readOnlyPaths = workspace.stages.filter((stage) => !stage.writable).map((stage) => stage.path);
  const containerOptions = { readOnlyPaths, judgeExec: execGuard?.judge };
  const effects = new RunEffects({ sandbox, plan, home: host.home, network, emit, firstPid: past?.firstPid });
  const container = effects.createContainer({ ...containerOptions, network });

  // The launcher is at work meanwhile, so from here to `ready` costs next to no time.
  const through = request.pods?.sink?.bind(request.pods, info.id);
  const record = pod?.resumed?.record ?? (await import("../record/writer.ts")).openRecord(folder, host, through);
  undo.push(() => record.close());
  if (request.standby) await request.standby.wait(basics, container, [sandbox.ready, container.ready, effects.started]);
  await conceal(mcp?.secrets ?? plan.env, true);
  if (!past) beginChanges(folder, project, workspace, policy.workspace, Date.parse(info.startedAt));
  const watchdog = new Watchdog(policy.limits, folder, past && Date.now() - Date.parse(info.startedAt));
  const sensor = await effects.started;
  // This machine's free space sets no limit in a Pod.
  const kept = pod ? { ...watchdog.enforced, disk: undefined } : watchdog.enforced;
  const enforced = { ...sandbox.enforced, sensor, limits: { ...kept, ...sandbox.enforced.limits } };
  const parts: RunParts = {
    ...basics,
    sandbox,
    container,
    containerOptions,
    network,
    capabilities,
    actions,
    execGuard,
    endHooks,
    effects,
    models,
    trust,
    watchdog,
    enforced,
    record,
    emit,
    recordDurably,
    conceal,
    denials,
    findings,
    release,
  };
  parts.mcp = mcp?.serve(parts);
  await (past ? emit({ type: "run.resume", ended: [...past.running], enforced }) : recordStart(parts, request));

  plan.notes.push(...(await sandbox.ready));
  if (policy.workspace.sensitive || plan.from || past?.isTainted)
    parts.endTaintWatch = await (await import("./taint.ts")).watchForTaint(parts);
  if (plan.from) await restore(parts, plan.from.folder);
  if (past) await writeHomeFiles(sandbox, tools.homeFiles);
  if (plan.agent) parts.agent = await (await import("./agent/prepare.ts")).prepareAgent(parts, plan.agent);
  await grantCapabilities(parts);
  await network.connect(container);
  await pod?.keep();
  return parts;
}

/** Grants what the broker has prepared, and sends its destinations there. */
export async function grantCapabilities(parts: RunParts): Promise<void> {
  const { capabilities, network, actions, emit, recordDurably, trust } = parts;
  const brokered = await capabilities.begin({ judge: actions.judge, emit, recordDurably, authority: trust.authority });
  if (brokered) await network.setBrokered(brokered);
}

async function recordStart(
  { host, info, plan, enforced, emit }: RunParts,
  { source }: Partial<RunRequest>,
): Promise<void> {
  const { hidden, commit } = plan.workspace;
  const { id: run, name, argv, project, from, tags } = info;
  const policy = withoutSecrets(plan.policy, host);
  await emit({
    type: "run.start",
    run,
    name,
    argv,
    cwd: plan.cwd,
    user: info.user ?? host.user,
    project,
    commit,
    from,
    source,
    tags,
    policy,
    enforced,
  });
  const paths = hidden.slice(0, MOST_HIDDEN_PATHS_RECORDED);
  await emit({ type: "workspace.hide", paths, count: hidden.length, home: host.home });
}

async function restore({ folder, plan, sandbox, trust, capabilities }: RunParts, fromFolder: string): Promise<void> {
  const { restoreChanges } = await import("../workspace/restore.ts");
  plan.notes.push(...(await restoreChanges(fromFolder, folder, sandbox.files)));
  // The earlier HOME has the settings of its own time.
  await writeHomeFiles(
    sandbox,
    mergeTools([await trust.extend(plan.tools, plan.policy), capabilities.tools]).homeFiles,
  );
}

export function writeHomeFiles(sandbox: Sandbox, files: ToolSettings["homeFiles"]): Promise<void> {
  async function* once(content: Buffer): AsyncGenerator<Buffer> {
    yield content;
  }
  async function* entries(): AsyncGenerator<TreeEntry> {
    for (const [path, text] of Object.entries(files)) {
      const bytes = Buffer.from(text);
      yield { kind: "file", path, mode: 0o644, size: bytes.length, mtimeMs: Date.now(), content: once(bytes) };
    }
  }
  return sandbox.files.importTree(HOME_TREE, entries());
}
