import { LONGEST_TIMER_MS } from "../../core/wait.ts";

/** Calls `onIdle` once nothing has used a sandbox for `idle` milliseconds. */
export class Activity {
  private uses = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(idle: number, onIdle: () => void) {
    if (idle !== Infinity) this.timer = setTimeout(() => this.uses > 0 || onIdle(), Math.min(idle, LONGEST_TIMER_MS));
  }

  /** It is in use until the returned function is called. */
  begin(): () => void {
    this.uses++;
    return () => {
      if (--this.uses === 0) this.timer?.refresh();
    };
  }

  end(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }
}
