import { mkdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { CordonError } from "../../core/errors.ts";
import type { EventBody } from "../../core/event.ts";
import { writeWhole } from "../../core/files.ts";
import { printable } from "../../core/text.ts";
import type { Undo } from "../../core/undo.ts";
import type { RecordSink, RecordWriter } from "../../record/writer.ts";
import type { LayoutOptions } from "../../sandbox/container/layout.ts";
import { startPodSandbox } from "../../sandbox/pod/index.ts";
import { PodLink, WorkerGone } from "../../sandbox/pod/link.ts";
import type { Placement, PodFacts, Worker } from "../../sandbox/pod/worker.ts";
import type { BrokerSession, RemoteBroker } from "../broker/session.ts";
import { claimResources, releaseResources } from "../leftovers.ts";
import type { RunPlan } from "../plan.ts";
import { podFileOf, scratchOf } from "../scratch.ts";
import type { Basics, RunParts } from "../start.ts";
import { forgetWorker } from "./files.ts";
import { changesPolicy, type Past } from "./past.ts";
import { writeSaved } from "./saved.ts";

const FOR_THE_CLUSTERS_REASON_MS = 2000;

/** Has a run's sandbox in a Pod. */
export interface PodOptions {
  placement: Placement;
  tenant: string;
  /**
   * Called when the run has started, after each change to its policy, which is answered only afterwards, and with its
   * last changes. It stores `takeoverFiles` where another replica finds them.
   */
  keep?(run: string): Promise<void>;
  /** Where a record's lines go, in place of its file. `copy` is that file, which has `size` bytes. */
  sink?(run: string, copy: RecordSink, size: number): RecordSink;
  /** It remembers a run's uses and revocations. Without it, a run that is taken over has no capabilities. */
  broker?: RemoteBroker;
}

export interface Resumed {
  past: Past;
  record: RecordWriter;
  /** As the run found it at its start. */
  pod: PodFacts;
  /** The record has a change to the policy that the saved plan lacks. */
  isStale: boolean;
}

/** A run's side of its worker. */
export class RunPod {
  readonly worker: Worker;
  /** Set if the run began under another supervisor. */
  readonly resumed: Resumed | undefined;
  /** Its worker and its record are left as they are, for another replica. */
  isHandedOver = false;
  private readonly basics: Basics;
  private readonly options: PodOptions;
  private readonly link: PodLink;
  private readonly facts: PodFacts;
  private policyChanges: number;

  constructor(basics: Basics, options: PodOptions, worker: Worker, resumed?: Resumed) {
    if (!(worker.link instanceof PodLink)) throw new Error("A worker's link must come from the listener.");
    this.basics = basics;
    this.options = options;
    this.worker = worker;
    this.link = worker.link;
    this.resumed = resumed;
    this.facts = resumed?.pod ?? worker.pod;
    this.policyChanges = resumed?.past.policyChanges ?? 0;
  }

  static async claim(basics: Basics, options: PodOptions, undo: Undo, signal?: AbortSignal): Promise<RunPod> {
    const { policy, image } = basics.plan;
    const { placement, tenant } = options;
    const { limits, isolation } = policy;
    const wanted = image && { reference: policy.image, digest: image.digest };
    const worker = await placement.claim({ run: basics.info.id, tenant, limits, isolation, image: wanted }, signal);
    undo.push(
      () => placement.release(worker),
      () => worker.link.dismiss("The run could not start."),
    );
    mkdirSync(scratchOf(basics.folder), { mode: 0o700 });
    writeWhole(podFileOf(basics.folder), "");
    return new RunPod(basics, options, worker);
  }

  async startSandbox(layout: LayoutOptions, undo: Undo): Promise<Pick<RunParts, "sandbox" | "release">> {
    const { store, info, plan } = this.basics;
    const { policy, workspace } = plan;
    const { link, worker } = this;
    claimResources(store, info.id, []);
    undo.push(() => releaseResources(store, info.id, []));
    // The worker has no copy of the object stores that a repository borrows from.
    const stores = workspace.readOnlyPaths.map((path, index) => ({
      name: `store${index}`,
      path,
      writable: false,
      mask: [],
    }));
    const sandbox = await startPodSandbox({
      ...layout,
      stages: [...layout.stages, ...stores],
      mounts: policy.mounts,
      link,
      pod: this.facts,
      run: info.id,
      tenant: this.options.tenant,
      limits: policy.limits,
      vm: policy.isolation === "vm" ? (policy.vm ?? { monitor: "qemu", emulation: "refuse" }) : undefined,
      isResumed: this.resumed !== undefined,
    }).catch(async (error: unknown) => Promise.reject(error instanceof WorkerGone ? await this.whyLost() : error));
    const release = async (): Promise<void> => {
      await releaseResources(store, info.id, []);
      if (!this.isHandedOver) await this.options.placement.release(worker);
    };
    return { sandbox, release };
  }

  /** Call it with each event of the run. */
  note(event: EventBody, written: Promise<void>): void {
    if (changesPolicy(event)) written.then(() => this.policyChanges++).catch(() => {});
  }

  /** Saves what a takeover needs. `live` is what has changed since the plan was made. */
  async keep(live: Partial<RunPlan> = {}): Promise<void> {
    // Saving it again would pass it off as whole.
    if (this.resumed?.isStale || this.isHandedOver) return;
    const { host, folder, plan, info } = this.basics;
    const { workspace } = plan;
    const stages = workspace.stages.map((stage) => ({ ...stage, mask: [] }));
    const now = { ...plan, ...live, workspace: { ...workspace, stages }, from: undefined, notes: [] };
    await writeSaved(host, folder, { pod: this.facts, plan: now, policyChanges: this.policyChanges });
    await this.options.keep?.(info.id);
  }

  /** Stores the last changes while the worker still has them. If that fails, they go with the ended run. */
  async keepChanges(): Promise<void> {
    await this.options.keep?.(this.basics.info.id).catch(() => {});
  }

  /** Hears that the Pod is being deleted, while the changes can still be stored. */
  onLeaving(listener: (why: Error) => void): void {
    const why = `Pod ${this.worker.pod.name} is being deleted, as when its node is drained, so the run has ended.`;
    void this.link.leaving.then(() => listener(new CordonError(why, { remedy: "Fork it to go on from its files." })));
  }

  /** Undefined while the link holds. */
  async whyLost(): Promise<Error | undefined> {
    if (this.link.isOpen) return undefined;
    const error = await this.link.closed;
    if (!(error instanceof WorkerGone) || !this.worker.whyGone) return error;
    const late = sleep(FOR_THE_CLUSTERS_REASON_MS, undefined, { ref: false });
    const reason = await Promise.race([this.worker.whyGone().catch(() => undefined), late]);
    const { message, remedy, code } = error;
    return reason ? new CordonError(`${message} The cluster says: ${printable(reason)}`, { remedy, code }) : error;
  }

  /** Call it at the run's end, after the last try at its changes. */
  forget(): void {
    forgetWorker(this.basics.folder);
  }

  /** Makes the run's way to the cluster's broker, if there is one. */
  get brokerSession(): (() => BrokerSession) | undefined {
    const { broker } = this.options;
    return broker && ((): BrokerSession => broker.sessionFor(this.basics.info.id, this.link));
  }

  /** Whether another supervisor may still go on with the run's grants. */
  leavesGrants(failedToStart: boolean): boolean {
    return (failedToStart ? this.resumed !== undefined : this.isHandedOver) && this.options.broker !== undefined;
  }

  handOver(): void {
    this.isHandedOver = true;
    this.link.drop("The sandbox moved to another replica, which ended its commands. None is run again.");
  }
}
