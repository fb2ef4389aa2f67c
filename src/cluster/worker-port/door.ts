const MOST_WAITING = 1024;
const MOST_WAITING_FROM_ONE = 32;
const MOST_STRIKES = 20;
const MOST_REMEMBERED = 10_000;

/** Bounds what diallers can cost before they are known. A worker that is turned away dials again. */
export class Door {
  private readonly waiting = new Map<string, number>();
  private readonly strikes = new Map<string, number>();
  private allWaiting = 0;

  /** Returns what to call once the dialler is known or gone, or undefined if it must not come in. */
  enter(address: string): (() => void) | undefined {
    const waiting = this.waiting.get(address) ?? 0;
    if (this.allWaiting >= MOST_WAITING || waiting >= MOST_WAITING_FROM_ONE || this.isOut(address)) return undefined;
    this.count(address, 1);
    return () => this.count(address, -1);
  }

  /** `name` is an address, or a Pod's uid. */
  strike(name: string): void {
    if (this.strikes.has(name) || this.strikes.size < MOST_REMEMBERED)
      this.strikes.set(name, (this.strikes.get(name) ?? 0) + 1);
  }

  isOut(name: string): boolean {
    return (this.strikes.get(name) ?? 0) >= MOST_STRIKES;
  }

  forgive(): void {
    this.strikes.clear();
  }

  private count(address: string, change: number): void {
    const waiting = (this.waiting.get(address) ?? 0) + change;
    this.allWaiting += change;
    if (waiting > 0) this.waiting.set(address, waiting);
    else this.waiting.delete(address);
  }
}
