import { BrokerProcess } from "./process.ts";

/** Starting one takes several times as long as a sandbox does. */
const LINGERING_MS = 10_000;

export interface BrokerSource {
  borrow(): BrokerProcess;
  giveBack(broker: BrokerProcess): void;
}

/** A broker for one run. Its process starts now, and ends when it is given back. */
export function ownBroker(): BrokerSource {
  const broker = new BrokerProcess();
  return { borrow: () => broker, giveBack: () => broker.stop() };
}

/** One broker's process for many runs. It ends soon after the last of them, and keeps no program from exiting. */
export class BrokerLender implements BrokerSource {
  private readonly isBackground: boolean;
  private broker: BrokerProcess | undefined;
  private borrowers = 0;
  private lingering: NodeJS.Timeout | undefined;

  /** With `isBackground`, not even a borrowed broker keeps this process alive. */
  constructor(isBackground: boolean = false) {
    this.isBackground = isBackground;
  }

  borrow(): BrokerProcess {
    clearTimeout(this.lingering);
    if (!this.broker?.isAlive) {
      this.broker = new BrokerProcess();
      this.borrowers = 0;
    }
    if (this.borrowers++ === 0) this.broker.keepParentAlive(!this.isBackground);
    return this.broker;
  }

  giveBack(broker: BrokerProcess): void {
    if (broker !== this.broker || --this.borrowers > 0) return;
    broker.keepParentAlive(false);
    this.lingering = setTimeout(() => broker.stop(), LINGERING_MS).unref();
  }

  close(): void {
    clearTimeout(this.lingering);
    this.broker?.stop();
  }
}
