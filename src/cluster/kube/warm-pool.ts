import { randomBytes } from "node:crypto";
import { errorMessage } from "../../core/errors.ts";
import type { Log } from "../../core/log.ts";
import { parseSize } from "../../core/units.ts";
import type { PodIdentity, Worker } from "../placement.ts";
import { hasStatus, type KubeClient } from "./client.ts";
import { deleteIfWarm } from "./delete-warm.ts";
import { REPLICA, RUN, type Served, servedBy, TENANT, WARM_POOL } from "./labels.ts";
import { type Pod, podPath } from "./objects.ts";
import type { PodMaker, Shape } from "./pod-maker.ts";
import type { PodStarts } from "./pod-starts.ts";
import type { WorkersDocument } from "./settings.ts";

/** Making a Pod takes the replica and the API server from the caller who has just claimed one. */
const BEFORE_REFILL_MS = 200;
const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 60_000;

export interface PoolParts {
  client: KubeClient;
  maker: PodMaker;
  starts: PodStarts;
  /** Where workers dial this replica. */
  address: string;
  log: Log;
}

interface Pool {
  shape: Shape;
  count: number;
  ready: Set<Worker>;
  starting: number;
  failures: number;
  pause?: NodeJS.Timeout;
}

/** Workers that have dialled this replica, and wait for a run. */
export class WarmPool {
  private readonly parts: PoolParts;
  private readonly pools = new Map<string, Pool>();
  private isClosed = false;

  constructor(parts: PoolParts, wanted: WorkersDocument["warm"] = []) {
    this.parts = parts;
    for (const { count, isolation = "container", limits: { memory, cpus, disk } = {} } of wanted) {
      const limits = { memory: memory ? parseSize(memory) : undefined, cpus, disk: disk ? parseSize(disk) : undefined };
      const key = parts.maker.keyOf({ isolation, limits });
      const total = count + (this.pools.get(key)?.count ?? 0);
      this.pools.set(key, { shape: { isolation, limits }, count: total, ready: new Set(), starting: 0, failures: 0 });
    }
  }

  get size(): number {
    return [...this.pools.values()].reduce((sum, { ready }) => sum + ready.size, 0);
  }

  fill(): void {
    for (const pool of this.pools.values()) {
      while (!this.isClosed && !pool.pause && pool.ready.size + pool.starting < pool.count) void this.startOne(pool);
    }
  }

  /** Undefined if none of this shape is ready. */
  async claim(shape: Shape, served: Served): Promise<Worker | undefined> {
    if (this.pools.size === 0) return undefined;
    const key = this.parts.maker.keyOf(shape);
    const ready = this.pools.get(key)?.ready ?? new Set();
    for (const worker of ready) {
      ready.delete(worker);
      let isOurs = false;
      try {
        isOurs = await this.mark(worker.pod, key, served);
        if (isOurs && worker.link.isOpen) return worker;
      } finally {
        if (!isOurs) worker.link.drop();
        setTimeout(() => this.fill(), BEFORE_REFILL_MS).unref();
      }
    }
    return undefined;
  }

  /** Takes in a warm worker that nobody here awaits, such as a dead replica's, or else ends it. */
  async adopt(worker: Worker, { metadata }: Pod): Promise<void> {
    const key = metadata.labels?.[WARM_POOL] ?? "";
    const pool = this.pools.get(key);
    if (!pool || this.isClosed || pool.ready.size >= pool.count) {
      await this.discard(worker);
    } else if (await this.mark(worker.pod, key)) this.keep(pool, worker);
    else worker.link.drop();
  }

  async close(): Promise<void> {
    this.isClosed = true;
    const pools = [...this.pools.values()];
    for (const { pause } of pools) clearTimeout(pause);
    await Promise.all(pools.flatMap(({ ready }) => [...ready].map((worker) => this.discard(worker))));
  }

  private async discard({ pod, link }: Worker): Promise<void> {
    link.dismiss("No pool needs this worker.");
    await deleteIfWarm(this.parts.client, pod).catch(() => {});
  }

  private async startOne(pool: Pool): Promise<void> {
    const { maker, starts, log } = this.parts;
    pool.starting++;
    try {
      const worker = await starts.start(maker.draft(`warm-${randomBytes(6).toString("hex")}`, pool.shape));
      if (this.isClosed || pool.ready.size >= pool.count) void this.discard(worker);
      else this.keep(pool, worker);
      pool.failures = 0;
    } catch (error) {
      if (!this.isClosed && !pool.pause) log(`the warm pool: ${errorMessage(error)}`);
      this.fillLater(pool);
    } finally {
      pool.starting--;
    }
  }

  private keep(pool: Pool, worker: Worker): void {
    pool.ready.add(worker);
    // Its worker may well dial again before the pause is over.
    void worker.link.closed.then(() => pool.ready.delete(worker) && this.fillLater(pool));
  }

  private fillLater(pool: Pool): void {
    pool.pause ??= setTimeout(
      () => {
        pool.pause = undefined;
        this.fill();
      },
      Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** pool.failures++),
    ).unref();
  }

  /**
   * Gives a Pod that is still warm to this replica, and to a run if there is one. The API server tests and writes in
   * one step, so of two replicas that think they have the Pod, one gets it.
   */
  private async mark(pod: PodIdentity, key: string, served?: Served): Promise<boolean> {
    const { client, address } = this.parts;
    const at = (map: string, name: string): string => `/metadata/${map}/${name.replaceAll("/", "~1")}`;
    const claim = served && [
      { op: "remove", path: at("labels", WARM_POOL) },
      { op: "add", path: at("labels", RUN), value: served.run },
      { op: "add", path: at("annotations", TENANT), value: served.tenant },
    ];
    const patch = [
      { op: "test", path: "/metadata/uid", value: pod.uid },
      { op: "test", path: at("labels", WARM_POOL), value: key },
      { op: "add", path: at("annotations", REPLICA), value: address },
      ...(claim ?? []),
    ];
    const now = await client.patch<Pod>(podPath(pod), patch).catch((error) => {
      // A try whose answer was lost makes the next one fail its test.
      if (served && hasStatus(error, 422)) return client.get<Pod>(podPath(pod));
      return hasStatus(error, 404, 422) ? undefined : Promise.reject(error);
    });
    if (now?.metadata.uid !== pod.uid || now.metadata.deletionTimestamp) return false;
    return servedBy(now)?.run === served?.run && servedBy(now)?.tenant === served?.tenant;
  }
}
