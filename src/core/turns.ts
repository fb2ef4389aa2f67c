/** Does pieces of work one at a time, in the order given. One that fails does not hold up the next. */
export class Turns {
  private last: Promise<unknown> = Promise.resolve();

  take<T>(work: () => Promise<T>): Promise<T> {
    const result = this.last.then(work);
    this.last = result.catch(() => {});
    return result;
  }
}

/** The same, with a queue for each key. */
export class KeyedTurns {
  private readonly last = new Map<string, Promise<unknown>>();

  take<T>(key: string, work: () => Promise<T>): Promise<T> {
    const result = (this.last.get(key) ?? Promise.resolve()).then(work);
    const turn: Promise<unknown> = result
      .catch(() => {})
      .then(() => this.last.get(key) === turn && this.last.delete(key));
    this.last.set(key, turn);
    return result;
  }

  isBusy(key: string): boolean {
    return this.last.has(key);
  }

  /** Resolves once no key has work left. */
  async settled(): Promise<void> {
    while (this.last.size > 0) await Promise.all(this.last.values());
  }
}
