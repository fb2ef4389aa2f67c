import type { Duplex } from "node:stream";
import type {
  BrokeredDestination,
  Capability,
  Delegation,
  DelegationRequest,
  GrantStatus,
} from "../core/capability.ts";
import type { Judge } from "../core/decision.ts";
import { CordonError } from "../core/errors.ts";
import type { Emit } from "../core/event.ts";
import type { HostContext } from "../core/host-context.ts";
import type { NetworkPolicy, ToolSettings } from "../core/policy.ts";
import type { Authority } from "../gateway/authority.ts";
import type { BrokerLink } from "../gateway/brokered.ts";
import type { Destination } from "../gateway/decide.ts";
import { noTools } from "../policy/tools.ts";
import type { BrokerSource } from "./broker/lender.ts";
import type { BrokerSession } from "./broker/session.ts";

/** What the broker needs of the other layers. */
export interface BrokerServices {
  judge: Judge;
  emit: Emit;
  recordDurably: Emit;
  authority(): Promise<Authority>;
}

/** A run's side of the broker, which is started or dialled with the first capability. */
export class RunCapabilities implements BrokerLink {
  /** Tokens, and the settings that make tools send them. */
  tools: ToolSettings = noTools();
  private readonly run: string;
  private readonly host: HostContext;
  private readonly source: BrokerSource | undefined;
  private readonly remote: (() => BrokerSession) | undefined;
  private session: BrokerSession | undefined;
  private isClosed = false;

  /** With `remote`, no process is started here. */
  constructor(run: string, host: HostContext, source?: BrokerSource, remote?: () => BrokerSession) {
    this.source = source;
    this.remote = remote;
    this.run = run;
    this.host = host;
  }

  /** Has the broker read the credentials. Throws if one is missing. */
  async prepare(capabilities: Capability[], network: NetworkPolicy): Promise<void> {
    if (capabilities.length === 0) return;
    this.session ??= await this.openSession(network);
    this.tools = await this.session.prepare(capabilities);
  }

  /** Like `tools`, for a container that will hold only these. Ask between `prepare` and `begin`. */
  async toolsOf(grants: string[]): Promise<ToolSettings> {
    return grants.length === 0 ? noTools() : this.broker.call("settings", grants);
  }

  /** Grants what was prepared, and resolves to all the places that the broker serves. */
  async begin({ judge, emit, recordDurably, authority }: BrokerServices): Promise<BrokeredDestination[] | undefined> {
    return this.session?.begin({
      judge: ({ signal }, action) => judge(action, { signal }),
      record: (_, event, isDurable) => (isDurable ? recordDurably : emit)(event),
      identity: async (_, host) => (await authority()).issue(host),
    });
  }

  isAlive(): boolean {
    return this.session?.isAlive ?? false;
  }

  whyAway(): string | undefined {
    return this.session?.whyAway;
  }

  open(destination: Destination, holder: readonly string[] | undefined, isListed: boolean): Duplex {
    return this.broker.openStream({ destination, holder, isListed });
  }

  async setNetwork(network: NetworkPolicy): Promise<void> {
    await this.session?.setNetwork(network);
  }

  async grants(): Promise<GrantStatus[]> {
    return this.session?.call("grants") ?? [];
  }

  delegate(request: DelegationRequest, by: string): Promise<Delegation> {
    return this.broker.call("delegate", request, by);
  }

  async revoke(grant: string, by: string): Promise<string[]> {
    return this.broker.revoke(grant, by);
  }

  /** The variables for a container that holds only these grants. Throws if one is unknown. */
  async environmentOf(grants: string[]): Promise<Record<string, string>> {
    if (!this.session && grants.length === 0) return {};
    return this.broker.call("environment", grants);
  }

  /** With `keepsGrants`, another supervisor is to go on with them, so the broker is not told to end them. */
  async close(keepsGrants: boolean = false): Promise<void> {
    this.isClosed = true;
    await this.session?.close(keepsGrants);
  }

  private async openSession(network: NetworkPolicy): Promise<BrokerSession> {
    const { run, host, source } = this;
    const session = this.remote?.() ?? new (await import("./broker/child-session.ts")).ChildSession(run, host, source);
    try {
      await session.open(network);
      if (this.isClosed) throw new CordonError("The run has ended.");
      return session;
    } catch (error) {
      await session.close(true);
      throw error;
    }
  }

  private get broker(): BrokerSession {
    if (!this.session) throw new CordonError("This run has no capabilities.", { code: "not_found" });
    return this.session;
  }
}
