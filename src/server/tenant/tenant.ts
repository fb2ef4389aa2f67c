import { type Log, withCauses } from "../../core/log.ts";
import { Turns } from "../../core/turns.ts";
import { sweepLeftovers } from "../../run/leftovers.ts";
import { RunStore } from "../../run/store.ts";
import type { Acting, CommandInfo, CommandSpec, SandboxInfo, SandboxSpec, SnapshotInfo } from "../../sdk/driver.ts";
import { SandboxError } from "../../sdk/errors.ts";
import { LocalDriver } from "../../sdk/local/driver.ts";
import { recoverApplies } from "../../workspace/recover.ts";
import type { TenantSettings } from "../config/tenants.ts";
import type { Metrics } from "../metrics.ts";
import type { HeldRuns } from "../replica/held-runs.ts";
import type { Replica } from "../replica/replica.ts";
import type { Slot, Store } from "../store/store.ts";
import { Activity } from "./activity.ts";
import { Duties } from "./duties.ts";
import { deleteOldRuns } from "./retention.ts";
import { Shelf } from "./shelf.ts";
import { WarmPool } from "./warm-pool.ts";

const BETWEEN_SWEEPS_MS = { least: 250, most: 60_000 };

export interface Services {
  store: Store;
  metrics: Metrics;
  log: Log;
  /** Only on a cluster. */
  replica?: Replica;
}

export interface Live {
  name: string | undefined;
  activity: Activity;
  /** Those whom the store knows as its runners already. */
  runners: Set<string>;
  isIdle: boolean;
  /** Resolves once it has ended and its slot is free. */
  done: Promise<void>;
}

/** One tenant's sandboxes on this server. Its driver has a state folder of its own, and can reach no other's. */
export class Tenant {
  readonly settings: TenantSettings;
  readonly driver: LocalDriver;
  readonly duties: Duties;
  readonly shelf: Shelf | undefined;
  readonly live = new Map<string, Live>();
  readonly services: Services;
  /** Only on a cluster. */
  readonly held: HeldRuns | undefined;
  commands = 0;
  requests = 0;
  private readonly pool: WarmPool;
  private readonly labels: { tenant: string };
  private readonly starting = new Set<Promise<unknown>>();
  private readonly snapshotTurns = new Turns();
  private sweeping: Promise<void>;
  private nextSweep: NodeJS.Timeout | undefined;
  private isDraining = false;

  constructor(settings: TenantSettings, { store, metrics, log: toServer, replica }: Services) {
    const log: Log = (line) => toServer(`tenant ${settings.name}: ${line}`);
    this.settings = settings;
    this.services = { store, metrics, log, replica };
    this.labels = { tenant: settings.name };
    this.held = replica?.join(this);
    this.driver = new LocalDriver(settings.host, { confineSources: true, isAttended: true, pods: this.held?.pods });
    this.duties = new Duties(settings, store);
    this.shelf = store.archive && new Shelf(settings, this.held?.archive ?? store.archive, this.driver);
    this.pool = new WarmPool(settings.warm, this.driver, log);
    this.sweeping = this.recover().then(() => this.sweep());
  }

  /** The request is open until the returned function is called. */
  beginRequest(): () => void {
    const elsewhere = this.services.replica?.requestsElsewhere(this.settings.name) ?? 0;
    if (this.requests + elsewhere >= this.settings.quotas.requests) throw this.overQuota("requests", "open requests");
    this.requests++;
    return () => void this.requests--;
  }

  /** `spec` has been admitted. */
  create(spec: SandboxSpec, acting: Acting): Promise<SandboxInfo> {
    const started = this.start(spec, acting).finally(() => this.starting.delete(started));
    this.starting.add(started);
    return started;
  }

  /** Follows a run that `resume` takes over from another replica. The quota has counted it all along. */
  async adopt(resume: () => Promise<SandboxInfo>): Promise<void> {
    const slot = await this.services.store.takeSlot(this.settings.name, Number.MAX_SAFE_INTEGER);
    const { notes: _, ...info } = await resume().catch(async (error: unknown) => {
      await slot?.release();
      throw error;
    });
    const noted = Promise.resolve(this.shelf?.noteStart(info));
    this.follow(info, slot as Slot, noted);
    await noted;
    this.services.metrics.add("cordon_takeovers_total", this.labels);
  }

  async startCommand(id: string, spec: CommandSpec, acting: Acting): Promise<CommandInfo> {
    this.refuseIfDraining();
    const command = await this.driver.startCommand(id, spec, acting);
    const end = this.live.get(id)?.activity.begin();
    const ended = (): void => {
      this.commands--;
      end?.();
    };
    this.commands++;
    this.driver.getCommand(id, command.id, { wait: true }).then(ended, ended);
    return command;
  }

  /** One at a time, which keeps the count exact. */
  async snapshot(id: string, acting: Acting): Promise<SnapshotInfo> {
    const [folders, most] = [this.held?.folders, this.settings.quotas.snapshots];
    const refuseIfFull = async (): Promise<void> => {
      if ((await (folders?.bundles ?? this.driver).snapshots()).length >= most)
        throw this.overQuota("snapshots", "snapshots");
    };
    await refuseIfFull();
    const taken = this.snapshotTurns.take(() => refuseIfFull().then(() => this.driver.snapshot(id, acting)));
    if (folders && !(await folders.keepSnapshot(await taken, most))) throw this.overQuota("snapshots", "snapshots");
    return taken;
  }

  /** `isHere` is false for a run of which only the archive knows. */
  async find(reference: string): Promise<{ id: string; isHere: true } | { info: SandboxInfo; isHere: false }> {
    if (this.live.has(reference)) return { id: reference, isHere: true };
    const [named] = [...this.live].findLast(([, { name }]) => name === reference) ?? [];
    if (named) return { id: named, isHere: true };
    const archived = await this.shelf?.fetch(reference);
    if (archived && !archived.isHere) return { info: archived.info, isHere: false };
    return { id: archived?.info.id ?? (await this.driver.get(reference)).id, isHere: true };
  }

  /** For a call that alters a run's folder. It resolves once the result would outlive this server's disk. */
  async changing<T>(id: string, change: () => Promise<T>): Promise<T> {
    const result = await (this.shelf ? this.shelf.changing(id, change) : change());
    if (this.held?.holds.get(id)?.isLive && !this.driver.isEnding(id)) await this.held.keep(id);
    return result;
  }

  noteGauges(): void {
    const { metrics } = this.services;
    metrics.set("cordon_sandboxes", this.labels, this.live.size);
    metrics.set("cordon_sandboxes_warm", this.labels, this.pool.size);
    metrics.set("cordon_commands", this.labels, this.commands);
    metrics.set("cordon_requests", this.labels, this.requests);
  }

  /** From here on it starts no sandbox and no command. */
  drain(): void {
    this.isDraining = true;
    clearTimeout(this.nextSweep);
  }

  /** Resolves once each of its sandboxes has ended in good order, and is stored, or else is left to another replica. */
  async stopAll(): Promise<void> {
    const stopEach = (): Promise<unknown> =>
      Promise.all(
        [...this.live].map(([id, { done }]) => (this.held?.handOver(id) ?? this.stopQuietly(id)).then(() => done)),
      );
    await Promise.all([stopEach(), this.pool.close(), this.sweeping]);
    // Closing the driver cuts a download short.
    if (this.starting.size > 0) await Promise.allSettled([this.driver.close(), ...this.starting]);
    await stopEach();
  }

  private async start(spec: SandboxSpec, acting: Acting): Promise<SandboxInfo> {
    const { store, metrics } = this.services;
    const [{ name, env, timeout, tags }, began] = [spec, performance.now()];
    this.refuseIfDraining();
    if (name !== undefined && (await store.archive?.find(this.settings.name, name))?.info.status === "running")
      throw new SandboxError("conflict", `A sandbox named ${name} is still running.`, { field: "name" });
    const slot = await store.takeSlot(this.settings.name, this.settings.quotas.sandboxes);
    if (!slot) throw this.overQuota("sandboxes", "running sandboxes");
    const warm = this.pool.take(spec);
    const starting = warm ? warm.claim({ name, env, timeout, tags }, acting) : this.driver.create(spec, acting);
    const info = await starting.catch(async (error: unknown) => {
      await Promise.all([slot.release(), warm?.discard()]);
      throw error;
    });
    const noted = this.noteStart(info);
    const { done } = this.follow(info, slot, noted);
    await noted.catch(async (error: unknown) => {
      await this.stopQuietly(info.id).then(() => done);
      throw error;
    });
    metrics.add("cordon_sandboxes_started_total", { ...this.labels, start: warm ? "warm" : "cold" });
    metrics.observe("cordon_start_duration_seconds", this.labels, (performance.now() - began) / 1000);
    return info;
  }

  private async noteStart({ notes: _, ...info }: SandboxInfo): Promise<void> {
    const { id, user, from } = info;
    await Promise.all([
      this.shelf?.noteStart(info),
      user !== undefined && this.duties.drive(id, user),
      from !== undefined && this.duties.inherit(id, from),
    ]);
  }

  private follow({ id, name, user }: SandboxInfo, slot: Slot, noted: Promise<unknown>): Live {
    const activity = new Activity(this.settings.idle, () => {
      live.isIdle = true;
      void this.stopQuietly(id);
    });
    const hold = this.held?.holds.get(id);
    const finish = async (): Promise<void> => {
      await this.driver.whenEnded(id);
      activity.end();
      await Promise.all([slot.release(), noted.catch(() => {})]);
      if (hold?.isLeaving) return;
      await this.logged(`run ${id} is not in the database yet`, this.shelf?.keep(id));
      const reason = live.isIdle
        ? "idle"
        : (new RunStore(this.settings.host.stateDir).read(id)?.end?.reason ?? "failed");
      this.services.metrics.add("cordon_sandboxes_ended_total", { ...this.labels, reason });
    };
    const done = this.logged(`run ${id} did not end in good order`, finish()).then(() => void this.live.delete(id));
    const live: Live = { name, activity, runners: new Set(user === undefined ? [] : [user]), isIdle: false, done };
    this.live.set(id, live);
    return live;
  }

  private stopQuietly(id: string): Promise<void> {
    return this.logged(`run ${id} did not stop in good order`, this.driver.stop(id));
  }

  /** Deals with what a killed server left. */
  private async recover(): Promise<void> {
    const { stateDir } = this.settings.host;
    await this.logged("leftovers remain", sweepLeftovers(new RunStore(stateDir)));
    const notes = recoverApplies(stateDir).then((lines) => lines.map(this.services.log));
    await this.logged("an apply is unfinished", notes);
  }

  private async sweep(): Promise<void> {
    const storeAll = async (): Promise<void> => {
      for (const id of this.shelf?.unstored() ?? [])
        if (!this.isDraining) await this.logged(`run ${id} is not in the database yet`, this.shelf?.keep(id));
    };
    await this.logged("old runs remain", deleteOldRuns(this.settings, this.services.store));
    await this.logged("the runs cannot be listed", storeAll());
    await this.logged("old copies remain", this.held?.sweep());
    if (this.isDraining) return;
    const { least, most } = BETWEEN_SWEEPS_MS;
    const again = (): void => {
      this.sweeping = this.sweep();
    };
    this.nextSweep = setTimeout(again, Math.max(least, Math.min(most, this.settings.retention / 2))).unref();
  }

  private async logged(outcome: string, work: Promise<unknown> | undefined): Promise<void> {
    await work?.catch((error: unknown) => this.services.log(`${outcome}: ${withCauses(error)}`));
  }

  private refuseIfDraining(): void {
    if (this.isDraining)
      throw new SandboxError("unavailable", "The server is shutting down.", { remedy: "Try again." });
  }

  private overQuota(quota: keyof TenantSettings["quotas"], what: string): SandboxError {
    this.services.metrics.add("cordon_quota_refusals_total", { ...this.labels, quota });
    return new SandboxError("quota", `The tenant is at its quota of ${what}: ${this.settings.quotas[quota]}.`, {
      remedy: `End one, or ask the operator to raise quotas.${quota}.`,
    });
  }
}
