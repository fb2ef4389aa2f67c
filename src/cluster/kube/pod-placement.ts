import { type Deferred, deferred } from "../../core/deferred.ts";
import { errorMessage } from "../../core/errors.ts";
import type { Log } from "../../core/log.ts";
import { listed } from "../../core/text.ts";
import { parseDuration } from "../../core/units.ts";
import type { Arrival, Placement, PodIdentity, VerifyToken, Worker, WorkerLink, WorkerRequest } from "../placement.ts";
import type { KubeClient } from "./client.ts";
import { type VerifiedPod, verifyPodToken } from "./identity.ts";
import { REPLICA, type Served, servedBy } from "./labels.ts";
import { corePath, type Pod, podPath } from "./objects.ts";
import { type NeededRuns, Orphans } from "./orphans.ts";
import { PodMaker } from "./pod-maker.ts";
import { forCaller, PodStarts } from "./pod-starts.ts";
import type { WorkersDocument } from "./settings.ts";
import { troubleOf } from "./trouble.ts";
import { WarmPool } from "./warm-pool.ts";
import { watchObjects } from "./watch.ts";

const SWEEP_MS = 30_000;
const DELETED = "The sandbox's Pod was deleted.";

export interface PodPlacementOptions {
  client: KubeClient;
  settings: WorkersDocument;
  /** `host:port`, at which workers dial this replica. */
  address: string;
  needed: NeededRuns;
  /** A worker has come back, and the API agrees that it serves this run. Keep, redirect, dismiss or drop its link. */
  onReturn(worker: Worker, served: Served): void | Promise<void>;
  log: Log;
  /** Between two looks for orphans. One goes when it has been useless for this and `start_time`. Left out: 30 s. */
  sweepMs?: number;
}

/**
 * A Pod for each sandbox. Give `verify` and `arrive` to the workers' listener, and call `fillPool` once that listens.
 * A sandbox costs four calls of the API, or five from the pool, and all share one watch.
 */
export class PodPlacement implements Placement {
  private readonly options: PodPlacementOptions;
  private readonly maker: PodMaker;
  private readonly starts: PodStarts;
  private readonly pool: WarmPool;
  private readonly orphans: Orphans;
  private readonly verified = new WeakMap<PodIdentity, VerifiedPod>();
  /** The Pods whose workers have dialled this replica, by uid. */
  private readonly met = new Map<string, { link: WorkerLink; gone: Deferred<string> }>();
  private stopWatch = (): void => {};
  private sweeper: NodeJS.Timeout | undefined;

  private constructor(options: PodPlacementOptions, maker: PodMaker) {
    const { client, settings, address, log, needed, sweepMs = SWEEP_MS } = options;
    this.options = options;
    this.maker = maker;
    this.starts = new PodStarts(client, settings);
    this.pool = new WarmPool({ client, maker, starts: this.starts, address, log }, settings.warm);
    this.orphans = new Orphans(client, needed, parseDuration(settings.start_time ?? "2m") + sweepMs);
  }

  static async start(options: PodPlacementOptions): Promise<PodPlacement> {
    const placement = new PodPlacement(options, await PodMaker.load(options.client, options.settings, options.address));
    await placement.watch();
    return placement;
  }

  /** Workers that are ready for a claim. */
  get warm(): number {
    return this.pool.size;
  }

  fillPool(): void {
    this.pool.fill();
  }

  readonly verify: VerifyToken = async (token, audience) => {
    const pod = await verifyPodToken(this.options.client, this.maker.account, token, audience);
    if (!pod) return undefined;
    const identity = { namespace: pod.namespace, name: pod.name, uid: pod.uid };
    this.verified.set(identity, pod);
    return identity;
  };

  readonly arrive = async ({ pod, link, serves: claimed }: Arrival): Promise<void> => {
    const object = this.verified.get(pod)?.object;
    if (!object) throw new Error("A worker's identity must come from verify.");
    this.verified.delete(pod);
    const gone = this.met.get(pod.uid)?.gone ?? deferred<string>();
    this.met.set(pod.uid, { link, gone });
    const worker: Worker = { pod: this.maker.factsOf(object), link, whyGone: () => gone.promise };
    const served = servedBy(object);
    if (claimed) {
      if (claimed.run === served?.run && claimed.tenant === served.tenant) return this.options.onReturn(worker, served);
      return link.dismiss("This Pod does not serve that run.");
    }
    const awaitedAt = object.metadata.annotations?.[REPLICA];
    if (served && awaitedAt && awaitedAt !== this.options.address) return link.redirect(awaitedAt);
    if (this.starts.arrive(worker)) return;
    if (served) return link.dismiss("Its run no longer waits for this worker.");
    await this.pool.adopt(worker, object);
  };

  async claim({ run, tenant, limits, isolation }: WorkerRequest, signal?: AbortSignal): Promise<Worker> {
    signal?.throwIfAborted();
    const [shape, served] = [
      { limits, isolation },
      { run, tenant },
    ];
    const warm = await this.pool.claim(shape, served).catch((error) => Promise.reject(forCaller(error)));
    return warm ?? this.starts.start(this.maker.draft(`sandbox-${run}`, shape, served), signal);
  }

  /** Neither waits nor fails: a run can end while the API server is away, and its Pod is then an orphan. */
  async release({ pod }: { pod: PodIdentity }): Promise<void> {
    this.options.client
      .delete(podPath(pod), { uid: pod.uid })
      .catch((error) => this.options.log(`Pod ${pod.name} is left for later: ${errorMessage(error)}`));
  }

  /** Ends the warm pool. The Pods of runs stay, for other replicas. */
  async close(): Promise<void> {
    this.stopWatch();
    clearTimeout(this.sweeper);
    this.sweeper = undefined;
    const closing = this.pool.close();
    this.starts.close();
    await closing;
  }

  private async watch(): Promise<void> {
    const { client, settings, log, sweepMs = SWEEP_MS } = this.options;
    const query = { labelSelector: this.maker.selector };
    this.stopWatch = await watchObjects<Pod>(client, corePath(settings.namespace, "pods"), query, {
      changed: (pod) => this.changed(pod),
      removed: (uid, last) => this.removed(uid, last),
      failed: (error) => log(`the watch of Pods: ${errorMessage(error)}`),
    });
    this.sweeper = setTimeout(() => void this.sweep(), sweepMs).unref();
  }

  private changed(pod: Pod): void {
    this.orphans.changed(pod);
    this.starts.changed(pod);
    const trouble = troubleOf(pod);
    const met = this.met.get(pod.metadata.uid);
    if (!met || !trouble?.isFinal) return;
    met.gone.resolve(trouble.reason);
    // A Pod is removed only on its node's word, which a node that is cut off, or lies, never gives.
    const { link } = met;
    const { deletionGracePeriodSeconds: grace } = pod.metadata;
    if (grace === undefined || !link.isOpen) return;
    const late = setTimeout(() => link.isOpen && link.drop(DELETED), 1000 * grace).unref();
    void link.closed.then(() => clearTimeout(late));
  }

  private removed(uid: string, last?: Pod): void {
    if (last) this.changed(last);
    this.starts.removed(this.orphans.removed(uid) ?? "");
    const met = this.met.get(uid);
    this.met.delete(uid);
    met?.gone.resolve("The Pod was deleted.");
    // A node that is cut off, or lies, can keep a deleted Pod's worker alive.
    if (met?.link.isOpen) met.link.drop(DELETED);
  }

  private async sweep(): Promise<void> {
    const { log } = this.options;
    try {
      const isHere = (uid: string, name: string): boolean => this.met.get(uid)?.link.isOpen || this.starts.has(name);
      const deleted = await this.orphans.sweep(isHere);
      if (deleted.length > 0) log(`deleted Pods that nothing needs: ${listed(deleted)}`);
    } catch (error) {
      log(`the search for orphans: ${errorMessage(error)}`);
    }
    this.sweeper?.refresh();
  }
}
