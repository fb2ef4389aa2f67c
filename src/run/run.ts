import type { Denial } from "../audit/denials.ts";
import { deferred } from "../core/deferred.ts";
import { CordonError, EXIT_CORDON_FAILED, EXIT_TIME_LIMIT, errorMessage } from "../core/errors.ts";
import type { EndReason } from "../core/event.ts";
import type { HostContext } from "../core/host-context.ts";
import type { LimitName } from "../core/limits.ts";
import type { Container, ExitStatus, SandboxProcess, Wiring } from "../sandbox/sandbox.ts";
import { type ChangeSummary, exportAllButBulk, exportChanges, holdsManyPaths } from "../workspace/export.ts";
import { PROJECT_STAGE } from "../workspace/plan.ts";
import type { FindingsOutcome } from "./findings-watch.ts";
import type { LivePolicy } from "./live-policy.ts";
import type { RunRequest } from "./plan.ts";
import { retireScratch } from "./scratch.ts";
import type { RunServices } from "./services/index.ts";
import { type RunParts, startParts } from "./start.ts";
import type { PendingBulk } from "./store-later.ts";
import { limitDecision } from "./watchdog.ts";

/** Between asking a command to end and killing it. */
const GRACE_MS = 3000;
const EXIT_KILLED = 137;
const STOPPED_BY_FINDING = { exitCode: EXIT_CORDON_FAILED, reason: "stopped" } as const;

export interface Command {
  argv: string[];
  wiring: Wiring;
  /** Who asked, if not the person who started the run. */
  user?: string;
  cwd?: string;
  env?: Record<string, string>;
  /** Runs it in a container of its own, which holds only these grants. */
  grants?: string[];
}

export interface Outcome {
  exitCode: number;
  reason: EndReason;
  /** Missing if the export failed. The next command that needs the changes tries again. */
  changes?: ChangeSummary;
  /** Git-ignored folders that `changes` does not count, since they are stored after `close`. */
  storedLater?: string[];
  denials: Denial[];
  /** Missing if the run did nothing that a high finding could rest on. */
  findings?: FindingsOutcome;
  /** The hash of the record's last line. */
  head?: string;
  /** What went wrong in Cordon itself. */
  errors: unknown[];
}

/** A live run: a sandbox with its policy, gateway and record. */
export class Run {
  readonly parts: RunParts;
  private readonly processes = new Set<SandboxProcess>();
  private readonly containers: Set<Container>;
  private readonly exitsRecorded = new Set<Promise<unknown>>();
  private readonly stopping = deferred<void>();
  private forPrograms: Promise<RunServices> | undefined;
  private exports: Promise<unknown> = Promise.resolve();
  private stopReason: "stopped" | "time" | "disk" | undefined;
  private failure: Error | undefined;
  private graceTimer: NodeJS.Timeout | undefined;
  private live: Promise<LivePolicy> | undefined;
  private discarded: Promise<void> | undefined;
  private discardsLater = false;
  private bulk: PendingBulk | undefined;

  constructor(parts: RunParts) {
    this.parts = parts;
    this.containers = new Set([parts.container]);
    parts.findings.begin(parts, () => this.stop("stopped"));
    parts.watchdog.start(
      () => parts.sandbox.measureDisk(),
      (limit) => this.stop(limit),
    );
    parts.pod?.onLeaving((why) => this.fail(why));
  }

  static async start(host: HostContext, request: RunRequest): Promise<Run> {
    return new Run(await startParts(host, request));
  }

  spawn(command: Omit<Command, "grants">): SandboxProcess {
    const { container, sandbox, agent } = this.parts;
    const argv = agent?.command(command.argv) ?? command.argv;
    return this.spawnIn(container, { ...sandbox.env, ...agent?.env }, { ...command, argv });
  }

  /** A container has a network of its own, and the broker knows it by that. It ends with its command. */
  async spawnHolding(grants: string[], command: Command): Promise<SandboxProcess> {
    const { sandbox, network, capabilities, containerOptions, effects } = this.parts;
    const own = await capabilities.environmentOf(grants);
    // A container made now could be missed by the kill at the end.
    if (this.isStopping) throw new CordonError("The sandbox is stopping.", { code: "not_running" });
    const shared = Object.entries(sandbox.env).filter(([name]) => !Object.hasOwn(capabilities.tools.env, name));
    const container = effects.createContainer({ ...containerOptions, network: network.heldBy(grants) });
    const end = (): Promise<unknown> => container.kill().then(() => this.containers.delete(container));
    this.containers.add(container);
    await network
      .catchPorts(container, undefined, { holder: grants })
      .catch((error: unknown) => end().then(() => Promise.reject(error)));
    const child = this.spawnIn(container, { ...Object.fromEntries(shared), ...own }, command);
    void child.exited.then(end, end);
    return child;
  }

  private spawnIn(container: Container, base: Record<string, string>, command: Command): SandboxProcess {
    const { plan, info, host, emit, effects } = this.parts;
    const { argv, wiring, cwd = plan.cwd } = command;
    const env = { ...base, PWD: cwd, CORDON_RUN: info.id, ...plan.env, ...command.env };
    const child = container.spawn({ argv, cwd, env, wiring });
    this.processes.add(child);
    const recorded = child.started.then(async (inside) => {
      const pid = effects.pidOf(container, inside);
      await emit({ type: "process.exec", pid, argv, cwd, user: command.user ?? host.user });
      await emit({ type: "process.exit", pid, exitCode: (await child.exited).exitCode });
    });
    const settled: Promise<unknown> = recorded
      .catch(() => {})
      .then(() => this.processes.delete(child) && this.exitsRecorded.delete(settled));
    this.exitsRecorded.add(settled);
    return child;
  }

  /** Asks every command to end, and kills what is left after a short time. */
  stop(reason: "stopped" | "time" | "disk"): void {
    if (this.stopReason) return;
    this.stopReason = reason;
    this.stopping.resolve();
    for (const child of this.processes) {
      child.signal("SIGTERM", "group");
      child.signal("SIGCONT", "group");
    }
    // A full disk cannot wait.
    this.graceTimer = setTimeout(() => void this.killContainers(), reason === "disk" ? 0 : GRACE_MS);
  }

  /** Stops in good order, but ends as failed. */
  fail(why: Error): void {
    if (!this.stopReason) this.failure = why;
    this.stop("stopped");
  }

  /** For a run with no command of its own to end it: settles once it was stopped and its commands have ended. */
  async untilStopped(): Promise<ExitStatus> {
    await Promise.race([this.stopping.promise, this.parts.container.ended]);
    if (!this.stopReason) throw (await this.parts.pod?.whyLost()) ?? new CordonError("The sandbox ended unexpectedly.");
    await Promise.all(this.exitsRecorded);
    if (this.failure) throw this.failure;
    return { exitCode: 0 };
  }

  get isStopping(): boolean {
    return this.stopReason !== undefined;
  }

  services(): Promise<RunServices> {
    this.forPrograms ??= import("./services/index.ts").then(({ servicesOf }) => servicesOf(this));
    return this.forPrograms;
  }

  livePolicy(): Promise<LivePolicy> {
    this.live ??= import("./live-policy.ts").then(({ LivePolicy }) => new LivePolicy(this.parts));
    return this.live;
  }

  /** Stores what has changed so far. */
  exportChanges(): Promise<ChangeSummary> {
    const exported = this.exports.then(() => exportChanges(this.parts.folder, this.parts.sandbox.files));
    this.exports = exported.catch(() => {});
    return exported;
  }

  /**
   * Ends every process, stores the changes and closes the record. Output that is still unread can be read until `close`.
   * `isAboutToExit` lets the deletion of many raw writes go on after this process, and `putsOffBulk` the storing of large
   * folders that `apply` would leave out.
   */
  async finish(last: Promise<ExitStatus>, { isAboutToExit = false, putsOffBulk = false } = {}): Promise<Outcome> {
    const { network, watchdog, sandbox, record, store, info, denials, emit } = this.parts;
    const errors: unknown[] = [];
    const attempt = async <T>(step: () => T | Promise<T>): Promise<T | undefined> => {
      try {
        return await step();
      } catch (error) {
        if (!errors.includes(error)) errors.push(error);
        return undefined;
      }
    };
    const status = await attempt(() => last);
    watchdog.stop();
    await this.killContainers();
    clearTimeout(this.graceTimer);
    const sensed = attempt(() => this.parts.effects.close());
    await Promise.all(this.exitsRecorded);
    await attempt(() => this.forPrograms?.then(({ files }) => files.close()));
    await attempt(() => this.parts.actions.close());
    await attempt(() => this.parts.execGuard?.close());
    await attempt(() => network.close());
    await attempt(() => this.parts.endHooks());
    await attempt(() => this.parts.models?.close());
    await attempt(() => this.parts.capabilities.close(this.parts.pod?.leavesGrants(false)));
    if (this.parts.pod?.isHandedOver) {
      await sensed;
      await attempt(() => this.parts.findings.close());
      const head = await attempt(() => record.close());
      await attempt(() => store.save({ ...info, supervisor: "" }));
      return { exitCode: EXIT_CORDON_FAILED, reason: "failed", denials: denials.list(), head, errors };
    }
    const struck = (await attempt(() => this.recordLimits())) ?? [];
    await attempt(() => sandbox.relaxLimits());
    const isEphemeral = info.own?.isEphemeral;
    const isOnThisDisk = !this.parts.pod && sandbox.enforced.isolation === "container";
    if (isEphemeral) await attempt(() => this.forgetChanges());
    const stored = isEphemeral ? undefined : await attempt(() => this.exportLast(putsOffBulk && isOnThisDisk));
    if (stored) await this.parts.pod?.keepChanges();
    if ((stored || isEphemeral) && !this.bulk && (await attempt(() => retireScratch(this.parts.folder)))) {
      this.discardsLater = isAboutToExit && isOnThisDisk && holdsManyPaths(this.parts.folder);
      // What the sandbox fails to delete, `release` does.
      if (!this.discardsLater) this.discarded = sandbox.discardFiles().catch(() => {});
    }
    await attempt(() => this.parts.pod?.forget());

    await sensed;
    await attempt(() => this.parts.endTaintWatch?.());
    const findings = await attempt(() => this.parts.findings.close());
    // A finding can have asked for a stop since the containers were killed.
    clearTimeout(this.graceTimer);
    const end = findings?.response === "stop" ? STOPPED_BY_FINDING : this.endOf(status, struck);
    const error = errors.length > 0 ? errorMessage(errors[0]) : undefined;
    await attempt(() => emit({ type: "run.end", ...end, signal: status?.signal, error }));
    const head = await attempt(() => record.close());
    await attempt(() => store.save({ ...info, end: { at: new Date().toISOString(), ...end } }));
    return { ...end, ...stored, denials: denials.list(), findings, head, errors };
  }

  /** After `finish`: resolves once the sandbox's raw writes are gone. */
  async filesDiscarded(): Promise<void> {
    await this.discarded;
  }

  async close(): Promise<void> {
    const { sandbox, release } = this.parts;
    await this.discarded;
    const endSandbox = (): Promise<void> => sandbox.stop().then(() => release(this.discardsLater));
    await (this.bulk ? this.bulk.handOver(endSandbox) : endSandbox());
  }

  private async exportLast(putsOffBulk: boolean): Promise<Pick<Outcome, "changes" | "storedLater">> {
    if (!putsOffBulk) return { changes: await this.exportChanges() };
    await this.exports;
    const { summary, putOff } = await exportAllButBulk(this.parts.folder, this.parts.sandbox.files);
    if (putOff.length > 0) this.bulk = await (await import("./store-later.ts")).holdBulk(this.parts);
    return {
      changes: summary,
      storedLater: putOff.flatMap(({ tree, path }) => (tree === PROJECT_STAGE ? [path] : [])),
    };
  }

  private async forgetChanges(): Promise<void> {
    await this.exports;
    await (await import("../workspace/state.ts")).forgetChanges(this.parts.folder);
  }

  private killContainers(): Promise<unknown> {
    return Promise.all([this.parts.mcp?.stop(), ...[...this.containers].map((container) => container.kill())]);
  }

  private async recordLimits(): Promise<LimitName[]> {
    const { sandbox, enforced, emit } = this.parts;
    const struck = await sandbox.limitsStruck();
    if (this.stopReason && this.stopReason !== "stopped" && !struck.includes(this.stopReason))
      struck.push(this.stopReason);
    const decisions = struck.map((limit) => ({
      limit,
      decision: limitDecision(limit, enforced.limits[limit]?.value ?? 0),
    }));
    await Promise.all(decisions.map((fields) => emit({ type: "run.limit", ...fields })));
    return struck;
  }

  private endOf(status: ExitStatus | undefined, struck: LimitName[]): { exitCode: number; reason: EndReason } {
    if (!status) return { exitCode: EXIT_CORDON_FAILED, reason: "failed" };
    if (this.stopReason === "time") return { exitCode: EXIT_TIME_LIMIT, reason: "time" };
    if (this.stopReason === "disk") return { exitCode: EXIT_KILLED, reason: "disk" };
    const ranOutOfMemory = struck.includes("memory") && status.exitCode !== 0;
    return { exitCode: status.exitCode, reason: this.stopReason ?? (ranOutOfMemory ? "memory" : "exit") };
  }
}
