import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { readTextIfPresent, removeIfPresent, writeWhole } from "../../core/files.ts";
import { KeyedTurns } from "../../core/turns.ts";
import { podFileOf } from "../../run/scratch.ts";
import { RunStore, runState } from "../../run/store.ts";
import type { Driver, SandboxInfo } from "../../sdk/driver.ts";
import type { TenantSettings } from "../config/tenants.ts";
import type { Archive } from "../store/store.ts";

/** In a run's folder: the revision in the archive that it equals. Without it, the folder is the newer. */
const MARK = "archived";

/** Keeps a tenant's folder of runs and the archive in step, so that the local driver can serve any finished run. */
export class Shelf {
  private readonly tenant: string;
  private readonly archive: Archive;
  private readonly driver: Driver;
  private readonly runs: RunStore;
  private readonly turns = new KeyedTurns();

  constructor({ name, host }: TenantSettings, archive: Archive, driver: Driver) {
    this.tenant = name;
    this.archive = archive;
    this.driver = driver;
    this.runs = new RunStore(host.stateDir);
  }

  async noteStart(info: SandboxInfo): Promise<void> {
    await this.turns.take(info.id, () => this.archive.save(this.tenant, { info, isRemoved: false }));
  }

  /** Resolves once the run is in the archive, if it has ended. */
  keep(id: string): Promise<void> {
    return this.turns.take(id, () => this.store(id));
  }

  /** Lets `change` alter a run's folder, and stores the result, also where it fails halfway. */
  changing<T>(id: string, change: () => Promise<T>): Promise<T> {
    return this.turns.take(id, () => {
      removeIfPresent(this.markOf(id));
      return change().finally(() => this.store(id));
    });
  }

  /** Brings a run here, with those that it went on from. `isHere` is false if the archive has none of its files. */
  async fetch(reference: string): Promise<{ info: SandboxInfo; isHere: boolean } | undefined> {
    const found = await this.archive.find(this.tenant, reference);
    if (!found) return undefined;
    const { id, from } = found.info;
    const isHere = await this.turns.take(id, async () => {
      const mark = readTextIfPresent(this.markOf(id));
      if (this.runs.read(id) && (mark === undefined || Number(mark) >= found.revision)) return true;
      if (found.revision > 0) await this.restore(id);
      return found.revision > 0;
    });
    if (isHere && from && !this.runs.read(from)) await this.fetch(from);
    return { info: found.info, isHere };
  }

  /** Newest first. */
  async list(removed?: boolean): Promise<SandboxInfo[]> {
    const [archived, here] = await Promise.all([this.archive.list(this.tenant), this.driver.list({ removed })]);
    const all = new Map(archived.flatMap(({ info, isRemoved }) => (isRemoved && !removed ? [] : [[info.id, info]])));
    for (const info of here) {
      const isMoving = info.status === "interrupted" && all.get(info.id)?.status === "running";
      if (!isMoving && !this.isStored(info.id)) all.set(info.id, info);
    }
    return [...all.values()].sort((a, b) => b.createdAt.localeCompare(a.createdAt));
  }

  isStored(id: string): boolean {
    return existsSync(this.markOf(id));
  }

  /** The runs that a crash, an outage or a time without a database has left only here. */
  unstored(): string[] {
    const ended = this.runs.list().filter((run) => runState(run) !== "running");
    return ended.map(({ id }) => id).filter((id) => !this.isStored(id));
  }

  private async store(id: string): Promise<void> {
    const run = this.runs.read(id);
    if (!run || runState(run) === "running" || this.isStored(id)) return;
    // Its worker has its files, and it goes on.
    if (existsSync(podFileOf(this.runs.folderOf(id)))) return;
    // An interrupted run's changes are still raw writes. If they cannot be read, its record is worth keeping anyway.
    if (!run.end) await this.driver.changes(id).catch(() => {});
    const stored = { info: await this.driver.get(id), isRemoved: run.removed === true };
    writeWhole(this.markOf(id), String(await this.archive.save(this.tenant, stored, this.runs.folderOf(id))));
  }

  private async restore(id: string): Promise<void> {
    const [draft, folder] = [join(this.runs.stateDir, "restoring", id), this.runs.folderOf(id)];
    rmSync(draft, { recursive: true, force: true });
    writeWhole(join(draft, MARK), String(await this.archive.restore(this.tenant, id, draft)));
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(dirname(folder), { recursive: true, mode: 0o700 });
    renameSync(draft, folder);
  }

  private markOf(id: string): string {
    return join(this.runs.folderOf(id), MARK);
  }
}
