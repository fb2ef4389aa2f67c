import { statfsSync } from "node:fs";
import type { Decision } from "../core/decision.ts";
import { DEFAULT_SHARE_OF_FREE_SPACE, type Enforcement, type LimitName, type Limits } from "../core/limits.ts";
import { formatDuration, formatSize } from "../core/units.ts";

const SHORTEST_POLL_MS = 100;
const DEFAULT_POLL_MS = 1000;
/** Measuring takes at most about a tenth of the time. */
const REST_PER_MEASUREMENT = 10;

/** As `performance.now`, which would load ten modules into every start. */
function now(): number {
  return process.uptime() * 1000;
}

function freeSpace(path: string): number {
  const { bavail, bsize } = statfsSync(path);
  return bavail * bsize;
}

/** The limits that the supervisor keeps itself: time and disk. */
export class Watchdog {
  readonly enforced: Enforcement["limits"];
  /** Once started: gives the run so many milliseconds, counted from its start. */
  setTime: ((time: number) => void) | undefined;
  private readonly asked: Limits;
  private readonly folder: string;
  private readonly elapsed: number;
  private readonly freeAtStart: number;
  private readonly diskLimit: number;
  private clock: NodeJS.Timeout | undefined;
  private poll: NodeJS.Timeout | undefined;
  private isStopped = false;

  /** `folder` is on the disk that takes the sandbox's writes. `elapsed` has passed under an earlier supervisor. */
  constructor(asked: Limits, folder: string, elapsed: number = 0) {
    this.elapsed = elapsed;
    this.asked = asked;
    this.folder = folder;
    this.freeAtStart = freeSpace(folder);
    this.diskLimit = asked.disk ?? Math.floor(this.freeAtStart * DEFAULT_SHARE_OF_FREE_SPACE);
    this.enforced = { disk: { value: this.diskLimit, by: "supervisor" } };
    if (asked.time !== undefined) this.enforced.time = { value: asked.time, by: "supervisor" };
  }

  start(measureDisk: () => Promise<number>, strike: (limit: "time" | "disk") => void): void {
    const startedAt = now() - this.elapsed;
    this.setTime = (time) => {
      clearTimeout(this.clock);
      if (!this.isStopped) this.clock = setTimeout(() => strike("time"), Math.max(0, startedAt + time - now())).unref();
    };
    if (this.asked.time !== undefined) this.setTime(this.asked.time);
    const isDefault = this.asked.disk === undefined;
    const interval = isDefault ? DEFAULT_POLL_MS : SHORTEST_POLL_MS;
    const check = async (): Promise<void> => {
      const began = now();
      // For the default, the disk's own counter says when it is worth walking the files.
      const mayBeOver = !isDefault || this.freeAtStart - freeSpace(this.folder) > this.diskLimit;
      const isOver = mayBeOver && (await measureDisk()) > this.diskLimit;
      if (isOver && !this.isStopped) strike("disk");
      else schedule(Math.max(interval, (now() - began) * REST_PER_MEASUREMENT));
    };
    const schedule = (delay: number): void => {
      if (!this.isStopped) this.poll = setTimeout(() => check().catch(() => schedule(interval)), delay).unref();
    };
    schedule(interval);
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.clock);
    clearTimeout(this.poll);
  }
}

export function limitDecision(limit: LimitName, value: number): Decision {
  const reasons: Record<LimitName, () => string> = {
    time: () => `The run reached its time limit of ${formatDuration(value)}.`,
    disk: () => `The run wrote more than its disk limit of ${formatSize(value)}.`,
    memory: () => `A process was killed for running out of memory: the limit is ${formatSize(value)}.`,
    processes: () => `A new process or thread was refused: the limit is ${value}.`,
    cpus: () => `The run was held to ${value} CPUs.`,
  };
  const remedy = `Raise limits.${limit} in the policy${limit === "time" ? ", or --timeout" : ""}.`;
  return { effect: "deny", layer: "sandbox", rule: `limits.${limit}`, reason: reasons[limit](), remedy };
}
