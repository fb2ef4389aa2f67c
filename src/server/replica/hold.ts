import type { Worker } from "../../cluster/placement.ts";
import { Turns } from "../../core/turns.ts";
import { type HoldKey, NotHeld } from "../store/postgres/holds.ts";

export interface HoldListeners {
  /** The database has been out of reach for too long. */
  onStall(): void;
  onLoss(): void;
}

/** This replica's side of its right to write one run. Once lost, it never comes back: a takeover makes a new one. */
export class Hold {
  readonly key: HoldKey;
  readonly onStall: () => void;
  /** Missing in a run that is being given up. */
  worker: Worker | undefined;
  /** Callers can be served here. */
  isLive = false;
  /** The run goes on elsewhere, so what its end looks like here means nothing. */
  isLeaving = false;
  /** The size and time of each file as it was last stored. */
  stored = new Map<string, string>();
  private readonly onLoss: () => void;
  private readonly waiting = new Set<(error: Error) => void>();
  private readonly turns = new Turns();
  private lost = false;

  constructor(key: HoldKey, { onStall, onLoss }: HoldListeners) {
    this.key = key;
    this.onStall = onStall;
    this.onLoss = onLoss;
  }

  get isLost(): boolean {
    return this.lost;
  }

  lose(): void {
    if (this.lost) return;
    [this.lost, this.isLeaving, this.isLive] = [true, true, false];
    this.onLoss();
    for (const reject of this.waiting) reject(new NotHeld(this.key.run));
  }

  /** Fails as soon as the hold is lost, even if the database never answers. */
  whileHeld<T>(work: () => Promise<T>): Promise<T> {
    if (this.lost) return Promise.reject(new NotHeld(this.key.run));
    return new Promise((resolve, reject) => {
      this.waiting.add(reject);
      work()
        .then(resolve, (error: unknown) => {
          if (error instanceof NotHeld) this.lose();
          reject(error);
        })
        .finally(() => this.waiting.delete(reject));
    });
  }

  inTurn<T>(work: () => Promise<T>): Promise<T> {
    return this.turns.take(() => this.whileHeld(work));
  }
}
