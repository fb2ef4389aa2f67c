import { createHash } from "node:crypto";

/** Xorshift, started from a label, so that an input depends on nothing but the seed, its target and its number. */
export class Random {
  private state: number;

  constructor(label: string) {
    this.state = createHash("sha256").update(label).digest().readInt32LE() || 1;
  }

  below(limit: number) {
    this.state ^= this.state << 13;
    this.state ^= this.state >>> 17;
    this.state ^= this.state << 5;
    return Math.floor(((this.state >>> 0) / 2 ** 32) * limit);
  }

  oneIn(count: number) {
    return this.below(count) === 0;
  }

  pick<T>(items: readonly T[]) {
    return items[this.below(items.length)];
  }
}
