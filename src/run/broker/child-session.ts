import type { Duplex } from "node:stream";
import type { Arrival } from "../../broker/channel.ts";
import type { BrokeredDestination, Capability } from "../../core/capability.ts";
import { CordonError, errorMessage } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { NetworkPolicy, ToolSettings } from "../../core/policy.ts";
import { type BrokerSource, ownBroker } from "./lender.ts";
import type { Handlers } from "./link.ts";
import type { SupervisorCalls } from "./messages.ts";
import type { BrokerProcess } from "./process.ts";
import type { BrokerSession, PlainCalls } from "./session.ts";

/** How long a broker that has hung can hold up the end of a run. */
const CLOSING_MS = 2000;
/** How long a broker that has hung can put off a revocation. */
const REVOKING_MS = 5000;

/** A run's way to a broker that is a child of this process. Its grants end with that. */
export class ChildSession implements BrokerSession {
  private readonly run: string;
  private readonly host: HostContext;
  private readonly source: BrokerSource;
  private readonly broker: BrokerProcess;

  constructor(run: string, host: HostContext, source: BrokerSource = ownBroker()) {
    this.run = run;
    this.host = host;
    this.source = source;
    this.broker = source.borrow();
  }

  get isAlive(): boolean {
    return this.broker.isAlive;
  }

  open(network: NetworkPolicy): Promise<void> {
    return this.broker.link.call(this.run, "open", [this.host, network]);
  }

  async setNetwork(network: NetworkPolicy): Promise<void> {
    if (this.isAlive) await this.broker.link.call(this.run, "setNetwork", [network]);
  }

  prepare(capabilities: Capability[]): Promise<ToolSettings> {
    return this.broker.link.call(this.run, "prepare", [capabilities]).catch((cause: unknown) => {
      if (!this.host.operator) throw cause;
      // The cause says where the credential is.
      const rule = capabilities.find((one) => errorMessage(cause).startsWith(`${one.rule}:`))?.rule ?? "A capability";
      throw new CordonError(`${rule} cannot be used on this server as it is set up.`, { cause, code: "failed" });
    });
  }

  begin(handlers: Handlers<SupervisorCalls>): Promise<BrokeredDestination[]> {
    this.broker.runs.set(this.run, handlers);
    return this.broker.link.call(this.run, "begin", []);
  }

  call<Name extends keyof PlainCalls>(
    name: Name,
    ...args: Parameters<PlainCalls[Name]>
  ): Promise<ReturnType<PlainCalls[Name]>> {
    return this.broker.link.call(this.run, name, args as never) as Promise<ReturnType<PlainCalls[Name]>>;
  }

  /** A broker that does not answer is stopped, which ends every grant. */
  revoke(grant: string, by: string): Promise<string[]> {
    const { link } = this.broker;
    const revoking = link.call(this.run, "revoke", [grant, by]);
    // The answer to that waits for the disk. Calls are taken in order, so any later answer shows that it has acted.
    const deadline = setTimeout(() => this.broker.stop(), REVOKING_MS);
    const settled = (): void => clearTimeout(deadline);
    link.call(this.run, "grants", []).then(settled, settled);
    return revoking.catch((error: unknown) => {
      if (this.isAlive) throw error;
      throw new CordonError("The broker has stopped, so every grant of this run has ended.");
    });
  }

  openStream(arrival: Arrival): Duplex {
    return this.broker.link.openStream({ run: this.run, ...arrival });
  }

  async close(): Promise<void> {
    const { broker } = this;
    let deadline: NodeJS.Timeout | undefined;
    await new Promise((resolve) => {
      deadline = setTimeout(resolve, CLOSING_MS);
      broker.link.call(this.run, "close", []).then(resolve, resolve);
    });
    clearTimeout(deadline);
    // No use can be judged or recorded after this, so a shared broker that is late can do nothing in the run's name.
    broker.runs.delete(this.run);
    this.source.giveBack(broker);
  }
}
