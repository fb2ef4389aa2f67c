import { readFileSync } from "node:fs";
import { remoteBroker } from "../../cluster/broker/remote.ts";
import { inCluster } from "../../cluster/kube/access.ts";
import { KubeClient } from "../../cluster/kube/client.ts";
import type { Served } from "../../cluster/kube/labels.ts";
import { PodPlacement } from "../../cluster/kube/pod-placement.ts";
import type { PodOptions, Worker, WorkerLink, WorkerListener } from "../../cluster/placement.ts";
import { listenForWorkers } from "../../cluster/worker-port/listener.ts";
import { hostInUrl } from "../../core/address.ts";
import { CordonError, errorMessage } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { type Log, withCauses } from "../../core/log.ts";
import { type Undo, undoAll } from "../../core/undo.ts";
import { hostSigner } from "../../record/keys.ts";
import type { Driver } from "../../sdk/driver.ts";
import type { ClusterSettings } from "../config/cluster.ts";
import type { Settings } from "../config/settings.ts";
import { type Listener, type ListenOptions, listen } from "../listen/listener.ts";
import type { Metrics } from "../metrics.ts";
import { Database } from "../store/postgres/database.ts";
import { type HoldKey, Holds } from "../store/postgres/holds.ts";
import type { PostgresStore } from "../store/postgres/index.ts";
import { enrol, type ReplicaRow } from "../store/postgres/replicas.ts";
import type { Tenant } from "../tenant/tenant.ts";
import { HeldRuns } from "./held-runs.ts";
import type { Hold } from "./hold.ts";
import { Journal } from "./journal.ts";
import { Lease } from "./lease.ts";
import { Peers, type PeerTls } from "./peers.ts";
import { type Route, routed } from "./routing.ts";
import { giveUp, takeOver } from "./takeover.ts";

const LAST_RESPONSES_MS = 2000;

/** What makes a server one of a cluster's replicas. */
export class Replica {
  readonly settings: ClusterSettings;
  readonly store: PostgresStore;
  readonly holds: Holds;
  readonly lease: Lease;
  readonly journal: Journal;
  readonly peers: Peers;
  readonly broker: PodOptions["broker"];
  pods!: PodPlacement;
  private kube: KubeClient | undefined;
  isLeaving = false;
  private readonly log: Log;
  private readonly own: ReplicaRow;
  /** Apart from the store's connections, so that no large archive holds up the lease or a record. */
  private readonly database: Database;
  private readonly tenants = new Map<string, HeldRuns>();
  /** The tokens of holds that this replica has let go of, as far as the database may not know. */
  private readonly unreleased = new Set<string>();
  private readonly undo: Undo = [];
  private listeners: { peers: Listener; workers: WorkerListener } | undefined;
  private reaping: Promise<void> | undefined;

  private constructor(id: number, { cluster, database }: Settings, store: PostgresStore, log: Log) {
    this.settings = cluster as ClusterSettings;
    const { lease: time, broker, tls } = this.settings;
    this.broker = broker && remoteBroker({ ...broker, tls });
    this.store = store;
    this.log = log;
    this.own = { id, address: "", workers: null, requests: {} };
    this.database = new Database(database as string, () => {}, { connections: 3, queryTime: time });
    this.holds = new Holds(store.database, id);
    this.journal = new Journal(this.database, time);
    this.peers = new Peers(readTls(this.settings));
    this.lease = new Lease(this.database, {
      time,
      own: () => ({ ...this.own, requests: this.openRequests() }),
      onRenewal: (peers) => this.renewed(peers),
      onLapse: () => this.lapsed(),
    });
    this.undo.push(() => this.database.close());
  }

  static async open(settings: Settings, store: PostgresStore, log: Log): Promise<Replica> {
    return new Replica(await store.serverId(), settings, store, log);
  }

  /** Opens the ports for workers and for other replicas, whose calls go to `fetch`. */
  async start(host: HostContext, { listenLimits: limits }: Settings, fetch: ListenOptions["fetch"]): Promise<void> {
    const { settings, own, log, undo } = this;
    const { name, ...tls } = readTls(settings);
    const client = new KubeClient(inCluster(host.env, settings.serviceAccount));
    this.kube = client;
    undo.push(() => client.close());
    const workers = await listenForWorkers({
      host: settings.host,
      port: settings.workerPort,
      tls,
      verify: (token, audience) => this.pods?.verify(token, audience) ?? Promise.reject(new Error("It is starting.")),
      onArrival: (arrival) => this.pods.arrive(arrival),
      onRefusal: (reason) => log(`a worker was turned away: ${reason}`),
    });
    undo.push(() => workers.close());
    own.workers = `${hostInUrl(settings.host)}:${workers.port}`;
    const address = { host: settings.host, port: settings.peerPort };
    const peers = await listen({ address, tls, clientName: name, limits, fetch });
    undo.push(
      () => peers.close(LAST_RESPONSES_MS),
      () => this.peers.close(),
    );
    own.address = new URL(peers.url).host;
    this.listeners = { peers, workers };
    await enrol(this.database, own, hostSigner(host).key, settings.lease);
    undo.push(() => this.lease.end());
    await this.lease.renew();
    this.pods = await PodPlacement.start({
      client,
      settings: settings.workers,
      address: own.workers,
      log,
      needed: (runs) => this.holds.unfinished(runs),
      onReturn: (worker, served) => this.returned(worker, served),
    });
    undo.push(() => this.pods.close());
    this.pods.fillPool();
  }

  join(tenant: Tenant): HeldRuns {
    const held = new HeldRuns(tenant, this);
    this.tenants.set(tenant.settings.name, held);
    return held;
  }

  route(local: Driver, held: HeldRuns, route: Route): Driver {
    return routed(local, held, route);
  }

  noteCounts(metrics: Metrics): void {
    for (const [verb, count] of Object.entries(this.kube?.calls ?? {}))
      metrics.set("cordon_kubernetes_calls_total", { verb }, count);
    metrics.set("cordon_database_queries_total", {}, this.database.queries + this.store.database.queries);
    metrics.set("cordon_workers_warm", {}, this.pods.warm);
  }

  /** As of the last renewal. */
  requestsElsewhere(tenant: string): number {
    return this.lease.peers.reduce(
      (sum, { requests }) => sum + (Object.hasOwn(requests, tenant) ? (requests[tenant] ?? 0) : 0),
      0,
    );
  }

  /** Lets another replica take a run without waiting for this one's lease. */
  release({ token }: HoldKey): void {
    this.unreleased.add(token);
    if (this.unreleased.size === 1) setImmediate(() => this.releaseAll());
  }

  /** For a worker that has reached a replica which is shutting down. */
  sendOn(link: WorkerLink): void {
    const others = this.lease.peers.flatMap(({ workers }) => workers ?? []);
    const address = others[Math.floor(Math.random() * others.length)];
    if (address) link.redirect(address);
    else link.drop();
  }

  renewTls(): void {
    const { name, ...tls } = readTls(this.settings);
    this.listeners?.peers.setTls(tls);
    this.listeners?.workers.setCertificate(tls);
    this.peers.setTls({ name, ...tls });
  }

  /** From here on it takes no run over. */
  drain(): void {
    [this.isLeaving, this.own.workers] = [true, null];
    void this.lease.renew();
  }

  /** Leaves each run to another replica. Those that are ending get one lease to be stored. */
  async handOverAll(): Promise<void> {
    const all = [...this.tenants.values()];
    const patience = setTimeout(() => this.eachHold((hold) => hold.lose()), this.settings.lease).unref();
    this.undo.push(() => clearTimeout(patience));
    await Promise.all([this.reaping, ...all.map((held) => held.turns.settled())]);
    await Promise.all(all.flatMap((held) => [...held.tenant.live.keys()].map((run) => held.handOver(run))));
    await Promise.all(all.map((held) => held.turns.settled()));
  }

  async close(): Promise<void> {
    this.isLeaving = true;
    await undoAll(this.undo);
  }

  private async returned(worker: Worker, serves: Served): Promise<void> {
    const { link } = worker;
    if (this.isLeaving) return this.sendOn(link);
    // Another replica may have a newer configuration.
    const held = this.tenants.get(serves.tenant);
    if (!held) return link.drop();
    await takeOver(held, serves.run, worker).catch((error: unknown) => {
      this.log(`run ${serves.run} is not taken over yet: ${withCauses(error)}`);
      link.drop();
    });
  }

  private renewed(peers: ReplicaRow[]): void {
    this.peers.keepOnly(peers.map(({ address }) => address));
    this.releaseAll();
    for (const held of this.tenants.values()) held.saveTheUnsaved();
    // After an outage of the database, the other replicas and the workers need time to come back.
    if (this.isLeaving || this.lease.age < this.settings.lease) return;
    this.reaping ??= this.logged("abandoned runs remain", () => this.reap()).finally(() => {
      this.reaping = undefined;
    });
  }

  private lapsed(): void {
    this.log("The lease has run out, since the database cannot be reached. Runs wait for a replica that has one.");
    this.eachHold((hold) => hold.onStall());
  }

  private async reap(): Promise<void> {
    for (const row of await this.holds.abandoned([...this.tenants.keys()], this.settings.takeover)) {
      const held = this.tenants.get(row.tenant);
      if (held && !this.isLeaving) await this.logged(`run ${row.run} is not ended yet`, () => giveUp(held, row));
    }
  }

  private releaseAll(): void {
    const tokens = [...this.unreleased];
    if (tokens.length === 0) return;
    this.unreleased.clear();
    this.holds.release(tokens).catch(() => tokens.map((token) => this.unreleased.add(token)));
  }

  private eachHold(act: (hold: Hold) => void): void {
    for (const { holds } of this.tenants.values()) for (const hold of [...holds.values()]) act(hold);
  }

  private openRequests(): Record<string, number> {
    return Object.fromEntries([...this.tenants].map(([name, { tenant }]) => [name, tenant.requests]));
  }

  private logged(outcome: string, work: () => Promise<void>): Promise<void> {
    return work().catch((error: unknown) => this.log(`${outcome}: ${withCauses(error)}`));
  }
}

function readTls({ tls }: ClusterSettings): PeerTls {
  try {
    const [cert, key, ca] = [readFileSync(tls.cert), readFileSync(tls.key), readFileSync(tls.ca)];
    // No roots would mean the public ones.
    if (!ca.includes("BEGIN CERTIFICATE")) throw new Error(`${tls.ca} holds no certificate.`);
    return { cert, key, ca, name: tls.name };
  } catch (cause) {
    throw new CordonError(`Cannot read the files under cluster.tls: ${errorMessage(cause)}`, {
      remedy: "Check the paths and their permissions.",
      cause,
    });
  }
}
