import type { Effect, SensorKind } from "../../core/effects.ts";
import type { EventBody } from "../../core/event.ts";
import { isWithin } from "../../core/files.ts";
import { Allowance, type Share } from "./allowance.ts";
import { type BatchListener, type FileAccess, readBatch } from "./batch.ts";
import { looksSecret } from "./secrets.ts";

/** How often a loss that goes on is recorded. */
const LOSS_INTERVAL_MS = 1000;
const PROCESS_TYPES = ["process.fork", "process.exec", "process.exit"];

/** Knows the `workspace.sensitive` files. */
export interface Sensitivity {
  has(path: string): boolean;
  /** Follows a rename, and says whether it moved such a file. */
  move(from: string, to: string): boolean;
}

export interface IntakeOptions {
  sensor: SensorKind;
  project: string;
  /** Paths in the project that the sandbox is not shown. */
  hidden: string[];
  sensitivity?: Sensitivity;
  hostAt(address: string): string;
  record(event: EventBody): void;
  onSensitive(opened: { path: string; pid: number }): void;
  /** For events that nobody saw. Those that only found no room in the record were looked at first. */
  onLost(count: number): void;
  allowance?: Allowance;
}

/** Turns a sensor's batches into events of the record. */
export class EffectIntake implements BatchListener {
  private readonly options: IntakeOptions;
  private readonly allowance: Allowance;
  private hidden: Set<string> | undefined;
  private unrecordedLosses = 0;
  private lossTimer: NodeJS.Timeout | undefined;

  constructor(options: IntakeOptions) {
    this.options = options;
    this.allowance = options.allowance ?? new Allowance();
  }

  take(batch: Buffer): void {
    readBatch(batch, this.options.sensor, this);
  }

  effect(effect: Exclude<Effect, FileAccess>): void {
    if (effect.type === "process.connect") effect.host = this.options.hostAt(effect.host);
    this.admit(PROCESS_TYPES.includes(effect.type) ? "process" : (effect.type as Share), effect);
    if (effect.type === "process.exec" && this.options.sensitivity?.has(effect.file)) {
      this.options.onSensitive({ path: effect.file, pid: effect.pid });
    }
  }

  access(effect: FileAccess, { isDoubted, isAbsent }: { isDoubted: boolean; isAbsent: boolean }): void {
    const { path, pid } = effect;
    const isSensitive = !isAbsent && effect.outcome !== "failed" && this.isSensitive(effect);
    if (isSensitive) effect.sensitive = true;
    if (isSensitive || this.isSecret(path)) this.admit("file.secret", effect);
    else if (!isDoubted) this.admit(this.shareOf(effect), effect);
    if (isSensitive) this.options.onSensitive({ path, pid });
  }

  lost(count: number): void {
    this.unwritten(count);
    this.options.onLost(count);
  }

  /** Events that are missing from the record, as when its disk was full. They are counted there once it takes lines. */
  unwritten(count: number): void {
    this.unrecordedLosses = Math.min(Number.MAX_SAFE_INTEGER, this.unrecordedLosses + count);
    this.recordLossesSoon();
  }

  close(): void {
    clearTimeout(this.lossTimer);
    this.recordLosses();
  }

  private isSensitive(effect: FileAccess): boolean {
    const { sensitivity } = this.options;
    if (!sensitivity || effect.type === "file.delete") return false;
    return effect.type === "file.rename" ? sensitivity.move(effect.path, effect.to) : sensitivity.has(effect.path);
  }

  private isSecret(path: string): boolean {
    const { project, hidden } = this.options;
    if (hidden.length > 0 && isWithin(path, project)) {
      this.hidden ??= new Set(hidden);
      const below = path.slice(project.length + 1);
      for (let end = below.length; end > 0; end = below.lastIndexOf("/", end - 1)) {
        if (this.hidden.has(below.slice(0, end))) return true;
      }
    }
    return looksSecret(path);
  }

  private shareOf({ type, path }: FileAccess): Share {
    const share = type === "file.read" ? "file.read" : "file.change";
    return isWithin(path, this.options.project) ? `${share} in the project` : share;
  }

  private admit(share: Share, effect: Effect): void {
    if (this.allowance.admits(share, effect)) this.options.record(effect);
    else this.recordLossesSoon();
  }

  /** Once the room for these is used up too, the rest are added up for the end of the run. */
  private recordLossesSoon(): void {
    this.lossTimer ??= setTimeout(() => {
      if (!this.allowance.admits("sensor.lost", { type: "sensor.lost" })) return;
      this.lossTimer = undefined;
      this.recordLosses();
    }, LOSS_INTERVAL_MS).unref();
  }

  private recordLosses(): void {
    const { record, sensor } = this.options;
    const losses: [string, number][] = [[sensor, this.unrecordedLosses], ...this.allowance.takeRefused()];
    this.unrecordedLosses = 0;
    for (const [source, count] of losses) if (count > 0) record({ type: "sensor.lost", count, source });
  }
}
