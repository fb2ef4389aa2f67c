import { existsSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { type PodOptions, takeoverFiles, type Worker, type WorkerRequest } from "../../cluster/placement.ts";
import { withCauses } from "../../core/log.ts";
import { KeyedTurns } from "../../core/turns.ts";
import { RECORD_FILE } from "../../record/line.ts";
import { releaseBase } from "../../run/bases.ts";
import { podFileOf } from "../../run/scratch.ts";
import { listSnapshots, removeSnapshot } from "../../run/snapshots.ts";
import { RunStore } from "../../run/store.ts";
import { removeScratch } from "../../sandbox/container/scratch.ts";
import { SandboxError } from "../../sdk/errors.ts";
import { withRunLock } from "../../workspace/lock.ts";
import { Bundles } from "../store/postgres/bundles.ts";
import { type HoldKey, NotHeld, newKey } from "../store/postgres/holds.ts";
import type { Archive, ArchivedRun } from "../store/store.ts";
import type { Tenant } from "../tenant/tenant.ts";
import { Hold } from "./hold.ts";
import type { Replica } from "./replica.ts";
import { StoredFolders } from "./stored-folders.ts";

const COPIES_LAST_MS = 3_600_000;

/** The runs of one tenant that this replica holds. The database has the truth of each, and its folder is a copy. */
export class HeldRuns {
  readonly tenant: Tenant;
  readonly replica: Replica;
  readonly folders: StoredFolders;
  readonly runs: RunStore;
  readonly holds = new Map<string, Hold>();
  /** For the tenant's driver. */
  readonly pods: PodOptions;
  /** For its shelf: each write rests on the run's hold. */
  readonly archive: Archive;
  private readonly holdOf = new WeakMap<Worker, Hold>();
  /** Keeps a takeover apart from the clearing up after an earlier hold on the same run. */
  readonly turns = new KeyedTurns();
  /** They have ended, and the database was away. */
  private readonly unsaved = new Set<string>();

  constructor(tenant: Tenant, replica: Replica) {
    const { name, host } = tenant.settings;
    const { archive, database } = replica.store;
    this.tenant = tenant;
    this.replica = replica;
    this.runs = new RunStore(host.stateDir);
    this.folders = new StoredFolders(host, new Bundles(database, name));
    this.pods = {
      tenant: name,
      placement: { claim: (request, signal) => this.claim(request, signal), release: (worker) => this.release(worker) },
      keep: (run) => this.keep(run),
      sink: (run, copy, size) => replica.journal.sinkFor(this.held(run), copy, size),
      broker: replica.broker,
    };
    this.archive = {
      find: (...args) => archive.find(...args),
      list: (...args) => archive.list(...args),
      save: (_, run, folder) => this.save(run, folder),
      restore: async (_, run, folder) => {
        const revision = await archive.restore(name, run, folder);
        const info = RunStore.readFolder(folder);
        if (!info?.removed) await this.folders.settle(folder, info?.own, run);
        return revision;
      },
    };
  }

  /** Call it once the database has given this replica the run. */
  add(key: HoldKey): Hold {
    const { run } = key;
    const hold: Hold = new Hold(key, {
      onStall: () => {
        // One that is ending lets nothing out, and this disk may have the only copy of its changes.
        if (!this.tenant.driver.isEnding(run)) hold.lose();
      },
      onLoss: () => {
        const handedOver = this.tenant.driver.handOver(run, { evenIfEnding: true });
        hold.worker?.link.drop();
        this.holds.delete(run);
        this.unsaved.delete(run);
        this.replica.release(key);
        void this.turns
          .take(run, async () => {
            await handedOver;
            // It may have been starting.
            await this.tenant.driver.handOver(run, { evenIfEnding: true });
            await this.tenant.live.get(run)?.done;
            this.discard(run);
          })
          .catch((error: unknown) => this.tenant.services.log(`a copy of run ${run} remains: ${withCauses(error)}`));
      },
    });
    this.holds.set(run, hold);
    if (!this.replica.lease.isValid) hold.lose();
    return hold;
  }

  attach(hold: Hold, worker: Worker): void {
    hold.worker = worker;
    this.holdOf.set(worker, hold);
  }

  /** Stores what a takeover needs besides the record, as far as it has changed. */
  async keep(run: string): Promise<void> {
    const [hold, folder] = [this.held(run), this.runs.folderOf(run)];
    const { host } = this.tenant.settings;
    await hold.inTurn(async () => {
      const own = this.runs.read(run)?.own;
      if (hold.stored.size === 0) await this.folders.keepBase(own);
      const info = hold.isLive ? await this.tenant.driver.get(run) : undefined;
      await withRunLock(folder, async () => {
        const paths = takeoverFiles(host, run).files.map((path) => relative(folder, join(host.stateDir, path)));
        const now = new Map(paths.flatMap((path) => (path === RECORD_FILE ? [] : [[path, stampOf(folder, path)]])));
        const changed = [...now.keys()].filter((path) => now.get(path) !== hold.stored.get(path));
        const gone = [...hold.stored.keys()].filter((path) => !now.has(path));
        const shown = info?.status === "running" ? info : undefined;
        await this.replica.holds.storeFiles(hold.key, folder, { changed, gone, base: own?.base, info: shown });
        hold.stored = now;
      });
    });
  }

  /** Its commands end, and its worker dials another replica. One that is ending ends here. */
  async handOver(run: string): Promise<void> {
    const hold = this.holds.get(run);
    if (!hold || this.tenant.driver.isEnding(run)) return;
    hold.isLeaving = true;
    await this.tenant.driver.handOver(run);
    hold.lose();
  }

  saveTheUnsaved(): void {
    for (const run of this.unsaved) this.tenant.shelf?.keep(run).catch(() => {});
  }

  /** Keeps this disk from filling with copies: those of an earlier process, and those that nobody has changed of late. */
  async sweep(): Promise<void> {
    const { host } = this.tenant.settings;
    for (const { id } of this.runs.list()) {
      const folder = this.runs.folderOf(id);
      const isOld = this.tenant.shelf?.isStored(id) && Date.now() - statSync(folder).mtimeMs > COPIES_LAST_MS;
      if (!this.holds.has(id) && !this.turns.isBusy(id) && (isOld || existsSync(podFileOf(folder)))) this.discard(id);
    }
    for (const { id } of listSnapshots(host)) {
      const made = statSync(join(host.stateDir, "snapshots", id), { throwIfNoEntry: false })?.ctimeMs ?? Infinity;
      if (Date.now() - made > COPIES_LAST_MS) await removeSnapshot(host, id);
    }
    await this.folders.bundles.sweep();
  }

  /** Deletes this disk's copy. */
  discard(run: string): void {
    releaseBase(this.runs.stateDir, this.runs.read(run)?.own, run);
    removeScratch(this.runs.folderOf(run));
  }

  /** For a run that never reached a caller. */
  async drop(hold: Hold): Promise<void> {
    this.holds.delete(hold.key.run);
    await this.replica.holds.drop(hold.key).catch(() => this.replica.release(hold.key));
  }

  private held(run: string): Hold {
    const hold = this.holds.get(run);
    if (!hold) throw new NotHeld(run);
    return hold;
  }

  private async claim(request: WorkerRequest, signal?: AbortSignal): Promise<Worker> {
    const { pods, holds, lease } = this.replica;
    if (!lease.isValid)
      throw new SandboxError("unavailable", "The server's database cannot be reached.", { remedy: "Try again." });
    const [worker, key] = [await pods.claim(request, signal), newKey(request.tenant, request.run)];
    const { namespace, name, uid } = worker.pod;
    await holds.open(key, { namespace, name, uid }).catch(async (error: unknown) => {
      this.replica.release(key);
      await pods.release(worker);
      throw error;
    });
    this.attach(this.add(key), worker);
    return worker;
  }

  private async release(worker: Worker): Promise<void> {
    const hold = this.holdOf.get(worker);
    // Another replica may be using the Pod by now.
    if (!hold || hold.isLost) return;
    const { run } = hold.key;
    const released = this.replica.pods.release(worker);
    if (hold.isLive || this.holds.get(run) !== hold) return released;
    // A run that fetched a source has a record, though no caller has its id.
    await Promise.all([released, this.runs.read(run)?.end ? this.tenant.shelf?.keep(run) : this.drop(hold)]);
  }

  private async save(stored: Omit<ArchivedRun, "revision">, folder?: string): Promise<number> {
    const { id: run, name } = stored.info;
    const [tenant, hold, hasEnded] = [this.tenant.settings.name, this.holds.get(run), folder !== undefined];
    const save = (): Promise<number> =>
      this.replica.store.archive.save(tenant, stored, folder, (query) =>
        this.replica.holds.fence(query, hold?.key ?? { tenant, run }, name, hasEnded),
      );
    try {
      const revision = await (hold ? hold.whileHeld(save) : save());
      if (hold) hold.isLive = !hasEnded && !hold.isLost;
      if (hasEnded) [this.holds, this.unsaved].map((all) => all.delete(run));
      return revision;
    } catch (error) {
      if (hasEnded && !hold && error instanceof NotHeld) this.discard(run);
      if (hasEnded && hold && !hold.isLost) this.unsaved.add(run);
      throw error;
    }
  }
}

function stampOf(folder: string, path: string): string {
  const { size, ino, ctimeNs } = statSync(join(folder, path), { bigint: true });
  return `${size} ${ino} ${ctimeNs}`;
}
