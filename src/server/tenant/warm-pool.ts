import { canonicalJson } from "../../core/json.ts";
import { type Log, withCauses } from "../../core/log.ts";
import type { SandboxSpec } from "../../sdk/driver.ts";
import type { LocalDriver, WarmSandbox } from "../../sdk/local/driver.ts";
import type { TenantSettings } from "../config/tenants.ts";

const AFTER_FAILURE_MS = 30_000;
/** Starting one takes the processor from the caller who has just claimed the last. */
const BEFORE_REFILL_MS = 50;

interface Kind {
  count: number;
  spec: SandboxSpec;
  waiting: WarmSandbox[];
}

/** One tenant's sandboxes that are started ahead of time. Each serves one caller, and is never used again. */
export class WarmPool {
  private readonly kinds: Map<string, Kind>;
  private readonly driver: LocalDriver;
  private readonly log: Log;
  private timer: NodeJS.Timeout | undefined;
  private filling: Promise<void> | undefined;
  private isClosed = false;

  constructor(wanted: TenantSettings["warm"], driver: LocalDriver, log: Log) {
    this.kinds = new Map(wanted.map((kind) => [keyOf(kind.spec), { ...kind, waiting: [] }]));
    this.driver = driver;
    this.log = log;
    this.fillAfter(0);
  }

  get size(): number {
    return [...this.kinds.values()].reduce((sum, { waiting }) => sum + waiting.length, 0);
  }

  /** One that was started as `spec` asks, if one waits. */
  take(spec: SandboxSpec): WarmSandbox | undefined {
    if (this.kinds.size === 0 || spec.source || spec.from !== undefined) return undefined;
    const taken = this.kinds.get(keyOf(spec))?.waiting.shift();
    if (taken) this.fillAfter(BEFORE_REFILL_MS);
    return taken;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.timer);
    await this.filling;
    const all = [...this.kinds.values()].flatMap(({ waiting }) => waiting.splice(0));
    await Promise.all(all.map((sandbox) => sandbox.discard()));
  }

  private fillAfter(delay: number): void {
    if (this.isClosed || this.timer || this.filling) return;
    this.timer = setTimeout(() => {
      this.timer = undefined;
      this.filling = this.fill().then((hasFailed) => {
        this.filling = undefined;
        if (hasFailed) this.fillAfter(AFTER_FAILURE_MS);
      });
    }, delay).unref();
  }

  /** One at a time, so that filling never crowds out callers. A kind that fails does not hold up the rest. */
  private async fill(): Promise<boolean> {
    const failed = new Set<Kind>();
    while (!this.isClosed) {
      const short = [...this.kinds.values()].find((kind) => kind.waiting.length < kind.count && !failed.has(kind));
      if (!short) break;
      try {
        short.waiting.push(await this.driver.warm({ project: short.spec.project, policy: short.spec.policy }));
      } catch (error) {
        failed.add(short);
        this.log(`a warm sandbox did not start: ${withCauses(error)}`);
      }
    }
    return failed.size > 0;
  }
}

function keyOf({ project, policy }: SandboxSpec): string {
  return canonicalJson([project, policy]);
}
