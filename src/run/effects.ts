import { deferred } from "../core/deferred.ts";
import { PIDS_FOR_A_CONTAINER, type SensorKind, type SensorLink, type SensorStart } from "../core/effects.ts";
import { CordonError } from "../core/errors.ts";
import type { Emit, EventBody } from "../core/event.ts";
import { ORIGINAL_PROJECT } from "../core/tree.ts";
import { foldingFor } from "../observe/kernel/folding.ts";
import { EffectIntake, type Sensitivity } from "../observe/kernel/intake.ts";
import type { Container, ContainerOptions, JudgeExec, Sandbox } from "../sandbox/sandbox.ts";
import type { RunNetwork } from "./network.ts";
import type { RunPlan } from "./plan.ts";
import { hasGuest } from "./witness.ts";

export const WHAT_EBPF_NEEDS = "The eBPF sensor needs root, a cgroup, and Linux 5.17 or later with BTF.";

export interface EffectsOptions {
  sandbox: Sandbox;
  plan: RunPlan;
  home: string;
  network: Pick<RunNetwork, "hostAt">;
  emit: Emit;
  /** In a run that is taken over: past those in its record. */
  firstPid?: number;
}

/** Joins a sandbox's sensor to the record. */
export class RunEffects {
  /** The sensor starts with the first container. Rejects if the policy names a sensor that cannot start. */
  readonly started: Promise<SensorKind | "none">;
  /** Hears that a `workspace.sensitive` file was opened, renamed, linked or run. */
  onSensitive: ((opened: { path: string; pid?: number }) => void) | undefined;
  /** Hears that events were lost before anyone could look at them. */
  onLost: ((count: number) => void) | undefined;
  private readonly options: EffectsOptions;
  private readonly start = deferred<SensorKind | "none">();
  private readonly firstPids = new WeakMap<Container, number>();
  private nextFirstPid: number;
  private link: SensorLink | undefined;
  private sensitivity: Sensitivity | undefined;
  private intake: EffectIntake | undefined;
  private lastRecorded: Promise<void> = Promise.resolve();
  private failure: unknown;
  private finished: Promise<void> | undefined;

  constructor(options: EffectsOptions) {
    this.options = options;
    this.nextFirstPid = options.firstPid ?? 0;
    this.started = this.start.promise;
  }

  /** A container of the workload's, as opposed to one for Cordon's own tools, which no sensor reports. */
  createContainer(options: ContainerOptions): Container {
    const firstPid = this.nextFirstPid;
    this.nextFirstPid += PIDS_FOR_A_CONTAINER;
    const judge = options.judgeExec;
    const judgeExec: JudgeExec | undefined =
      judge && ((attempt, signal) => judge({ ...attempt, pid: firstPid + attempt.pid }, signal));
    const container = this.options.sandbox.createContainer({ ...options, judgeExec });
    this.firstPids.set(container, firstPid);
    // Second, so that init builds the container while the probes are still loading.
    if (firstPid === (this.options.firstPid ?? 0)) this.startSensor();
    if (this.link) container.observe(firstPid);
    return container;
  }

  /** What the record calls a process, given its pid inside. */
  pidOf(container: Container, pid: number): number {
    return (this.firstPids.get(container) ?? 0) + pid;
  }

  /**
   * Resolves once the callbacks have heard of all that happened before the call, and its events have been emitted.
   * Rejects if the sandbox cannot say. After `close`, nothing can happen any more.
   */
  drain(): Promise<void> {
    return this.finished ?? this.link?.drain() ?? Promise.resolve();
  }

  /** For a file that Cordon has opened itself, which no sensor reports. `path` has no link in it. */
  async noteOpened(path: string): Promise<void> {
    if (!this.sensitivity) return;
    await this.drain();
    // The kernel adds this to the name of a file that has been removed since.
    if ([path, path.replace(/ \(deleted\)$/, "")].some((name) => this.sensitivity?.has(name)))
      this.onSensitive?.({ path });
  }

  /** Call once the workload has ended. Rejects if an effect could not be recorded. */
  async close(): Promise<void> {
    this.finished = this.link?.finish();
    // A sandbox that has failed says so elsewhere. What its sensor still held is gone, however much that was.
    await this.finished?.catch(() => this.intake?.lost(1));
    this.intake?.close();
    this.intake = undefined;
    await this.lastRecorded;
    if (this.failure) throw this.failure;
  }

  private startSensor(): void {
    const { sandbox, plan, home } = this.options;
    const { policy, workspace } = plan;
    const wanted = policy.observe?.sensor ?? "auto";
    const folding = foldingFor({
      projects: [...workspace.stages.map((stage) => stage.path), ...(policy.mcp ? [ORIGINAL_PROJECT] : [])],
      home: sandbox.env.HOME ?? home,
      mounts: policy.mounts,
      searchPath: sandbox.env.PATH ?? "",
      hidden: workspace.hidden,
      hasSensitiveFiles: (policy.workspace.sensitive ?? []).length > 0,
    });
    const link = sandbox.startSensor({ wanted, folding, onBatch: (batch) => this.intake?.take(batch) });
    this.link = wanted === "none" ? undefined : link;
    if (this.link) link.started.then((start) => this.begin(start)).then(this.start.resolve, this.start.reject);
    else this.start.resolve("none");
  }

  private async begin({ sensor, obstacle }: SensorStart): Promise<SensorKind> {
    const { plan, network } = this.options;
    if (!sensor) {
      throw new CordonError(`observe.sensor asks for eBPF, but Cordon ${obstacle}.`, {
        remedy: `${WHAT_EBPF_NEEDS} Set observe.sensor to auto to use seccomp where it cannot start.`,
      });
    }
    const [project, patterns] = [plan.project.root, plan.policy.workspace.sensitive];
    this.sensitivity = patterns && new (await import("./effects-sensitive.ts")).SensitiveFiles(project, patterns);
    this.intake = new EffectIntake({
      sensor,
      project,
      hidden: plan.workspace.hidden,
      sensitivity: this.sensitivity,
      hostAt: (address) => network.hostAt(address),
      record: (event) => this.record(event),
      onSensitive: (opened) => this.onSensitive?.(opened),
      onLost: (count) => this.onLost?.(count),
    });
    return sensor;
  }

  private record(event: EventBody): void {
    const { sandbox, emit } = this.options;
    const witnessed = hasGuest(sandbox.enforced) ? { ...event, witness: "guest" } : event;
    this.lastRecorded = emit(witnessed).catch((error: unknown) => {
      this.failure ??= error;
      this.intake?.unwritten(event.type === "sensor.lost" ? event.count : 1);
    });
  }
}
