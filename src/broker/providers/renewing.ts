export interface Expiring {
  /** Milliseconds since 1970. */
  expires?: number;
}

const EARLY_MS = 60_000;
const LEAST_AGE_MS = 1000;

/** A login that is loaded again shortly before it expires, by one caller at a time, and not at once after a failure. */
export class Renewing<T extends Expiring> {
  private readonly load: () => Promise<T>;
  private held: { value: T; loadedAt: number; renewAt: number } | undefined;
  private loading: Promise<T> | undefined;
  private failed: { error: unknown; at: number } | undefined;

  constructor(load: () => Promise<T>) {
    this.load = load;
  }

  get(): Promise<T> {
    if (this.held && Date.now() < this.held.renewAt) return Promise.resolve(this.held.value);
    if (this.failed && Date.now() < this.failed.at + LEAST_AGE_MS) return Promise.reject(this.failed.error);
    this.loading ??= this.renew().finally(() => {
      this.loading = undefined;
    });
    return this.loading;
  }

  /** For when the server has turned it down. A workload cannot use this to start programs on the host in a loop. */
  invalidate(): void {
    if (this.held) this.held.renewAt = Math.min(this.held.renewAt, this.held.loadedAt + LEAST_AGE_MS);
  }

  private async renew(): Promise<T> {
    const value = await this.load().catch((error: unknown) => {
      this.failed = { error, at: Date.now() };
      throw error;
    });
    const loadedAt = Date.now();
    const life = (value.expires ?? Infinity) - loadedAt;
    this.held = { value, loadedAt, renewAt: loadedAt + Math.max(life - EARLY_MS, life / 2) };
    return value;
  }
}
