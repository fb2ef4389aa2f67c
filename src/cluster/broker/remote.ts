import { randomUUID } from "node:crypto";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { Arrival } from "../../broker/channel.ts";
import type { BrokeredDestination, Capability } from "../../core/capability.ts";
import { CordonError, errorCode, errorMessage } from "../../core/errors.ts";
import type { NetworkPolicy, ToolSettings } from "../../core/policy.ts";
import { type Handlers, Link } from "../../run/broker/link.ts";
import type { SupervisorCalls } from "../../run/broker/messages.ts";
import type { BrokerSession, PlainCalls, RemoteBroker } from "../../run/broker/session.ts";
import { pauseAfter } from "../back-off.ts";
import { type BrokerAddress, dialBroker } from "./dial.ts";
import { type CapabilityPick, pickOf } from "./picks.ts";
import type { ReplicaCalls, Restrictions, ServiceCalls } from "./protocol.ts";
import { dropWhenSilent } from "./silence.ts";

/** How long a broker that has hung can hold up the end of a run. */
const CLOSING_MS = 2000;
const LOST = "The link to the broker was lost.";

type Worker = Parameters<RemoteBroker["sessionFor"]>[1];

interface Connection {
  socket: Socket;
  link: Link<ReplicaCalls, ServiceCalls>;
  /** The newest of the worker's that the broker has taken. */
  token: string;
  isRenewing?: boolean;
}

/** For the `broker` of a driver's `pods`. Nothing is dialled before a run has a capability. */
export function remoteBroker(address: BrokerAddress): RemoteBroker {
  return { sessionFor: (run, worker) => new RemoteSession(address, run, worker) };
}

/** A run's link to the cluster's broker. When it is lost, any broker can go on from the database. */
class RemoteSession implements BrokerSession {
  private readonly address: BrokerAddress;
  private readonly run: string;
  private readonly worker: Worker;
  private readonly supervisor = randomUUID();
  private readonly granted: CapabilityPick[] = [];
  /** Revocations that no broker has confirmed, each with who asked. They come first on a new link. */
  private readonly unconfirmed = new Map<string, string>();
  private prepared: { picks: CapabilityPick[]; connection: Connection } | undefined;
  private restrictions: Restrictions = { deny: [] };
  private handlers: Handlers<SupervisorCalls> | undefined;
  private current: Connection | undefined;
  private why = LOST;
  private isClosed = false;

  constructor(address: BrokerAddress, run: string, worker: Worker) {
    this.address = address;
    this.run = run;
    this.worker = worker;
    worker.onBrokerToken(() => this.current && this.renew(this.current));
  }

  get isAlive(): boolean {
    return this.current !== undefined && !this.current.socket.destroyed;
  }

  get whyAway(): string | undefined {
    return this.isAlive ? undefined : this.why;
  }

  async open({ deny, ceiling }: NetworkPolicy): Promise<void> {
    this.restrictions = { deny, ceiling };
    await this.connect(false);
  }

  async setNetwork({ deny, ceiling }: NetworkPolicy): Promise<void> {
    this.restrictions = { deny, ceiling };
    await this.restrict();
  }

  async prepare(capabilities: Capability[]): Promise<ToolSettings> {
    const [picks, connection] = [capabilities.map(pickOf), this.live];
    const tools = await connection.link.call(this.run, "prepare", [picks]);
    this.prepared = { picks, connection };
    return tools;
  }

  async begin(handlers: Handlers<SupervisorCalls>): Promise<BrokeredDestination[]> {
    // What was prepared is lost with its link.
    const { picks, connection } = this.prepared ?? { picks: [], connection: this.live };
    this.prepared = undefined;
    this.handlers = handlers;
    const destinations = await connection.link.call(this.run, "begin", []);
    this.granted.push(...picks);
    return destinations;
  }

  async call<Name extends keyof PlainCalls>(
    name: Name,
    ...args: Parameters<PlainCalls[Name]>
  ): Promise<ReturnType<PlainCalls[Name]>> {
    return this.live.link.call(this.run, name, args as never) as Promise<ReturnType<PlainCalls[Name]>>;
  }

  async revoke(grant: string, by: string): Promise<string[]> {
    this.unconfirmed.set(grant, by);
    try {
      return await this.confirm(this.live, grant, by);
    } catch (error) {
      if (errorCode(error) !== "unavailable") throw error;
      const message = `${errorMessage(error)} This replica lets nothing use ${grant}, but that is not yet stored.`;
      throw new CordonError(message, { remedy: "Revoke it again.", code: "unavailable" });
    }
  }

  /** On a link that has been lost, the stream fails at once. */
  openStream(arrival: Arrival): Duplex {
    return (this.current ?? this.live).link.openStream({ run: this.run, ...arrival });
  }

  async close(keepsGrants: boolean): Promise<void> {
    this.isClosed = true;
    const { current } = this;
    if (!current) return;
    const deadline = setTimeout(() => current.socket.destroy(), CLOSING_MS);
    if (!keepsGrants) await current.link.call(this.run, "close", []).catch(() => {});
    clearTimeout(deadline);
    current.socket.destroy();
  }

  private get live(): Connection {
    if (this.current && this.isAlive) return this.current;
    throw new CordonError(this.why, { remedy: "Try again.", code: "unavailable" });
  }

  /** No stream is opened on a link before it has all that the last one had. */
  private async connect(isAgain: boolean): Promise<void> {
    const connection = this.linkOn(await dialBroker(this.address));
    const { socket, link, token } = connection;
    const { run, supervisor, restrictions } = this;
    try {
      await link.call(run, "open", [{ token, supervisor, isAgain, restrictions }]);
      if (this.granted.length > 0) {
        await link.call(run, "prepare", [this.granted]);
        await link.call(run, "begin", []);
      }
      for (const [grant, by] of this.unconfirmed) {
        await this.confirm(connection, grant, by).catch(
          (error) => this.unconfirmed.has(grant) && Promise.reject(error),
        );
      }
      if (this.isClosed || socket.destroyed) throw new CordonError(LOST, { code: "unavailable" });
    } catch (error) {
      socket.destroy();
      throw error;
    }
    [this.current, this.why] = [connection, LOST];
    if (restrictions !== this.restrictions) void this.restrict();
    socket.once("close", () => void this.reconnect());
  }

  private async reconnect(): Promise<void> {
    for (let tries = 0; !this.isClosed; tries++) {
      try {
        return await this.connect(true);
      } catch (error) {
        this.why = errorMessage(error);
        // The run has ended, or another replica has it.
        if (errorCode(error) === "conflict") return;
      }
      await sleep(pauseAfter(tries), undefined, { ref: false });
    }
  }

  private linkOn(socket: Socket): Connection {
    const supervisor = (): Handlers<SupervisorCalls> => {
      if (!this.handlers || this.isClosed) throw new CordonError("The run has ended.");
      return this.handlers;
    };
    const link = new Link<ReplicaCalls, ServiceCalls>(socket, {
      side: "supervisor",
      lost: () => new CordonError(LOST, { remedy: "Try again.", code: "unavailable" }),
      handlers: {
        judge: (call, action) => supervisor().judge(call, action),
        record: (call, event, isDurable) => supervisor().record(call, event, isDurable),
        identity: (call, host) => supervisor().identity(call, host),
        leaving: (_, why) => {
          this.why = why;
          socket.destroy();
        },
      },
    });
    const connection: Connection = { socket, link, token: this.worker.brokerToken };
    dropWhenSilent(socket, () => {
      link.call(this.run, "ping", []).catch(() => {});
      if (connection === this.current) this.renew(connection);
    });
    return connection;
  }

  /** One that fails is tried again with the next ping. */
  private renew(connection: Connection): void {
    const token = this.worker.brokerToken;
    if (token === connection.token || connection.isRenewing) return;
    connection.isRenewing = true;
    connection.link
      .call(this.run, "renew", [token])
      .then(() => Object.assign(connection, { token }))
      .catch(() => {})
      .finally(() => Object.assign(connection, { isRenewing: false }));
  }

  /** If it fails, the next link starts with them. */
  private async restrict(): Promise<void> {
    const { current } = this;
    await current?.link.call(this.run, "restrict", [this.restrictions]).catch(() => current.socket.destroy());
  }

  private async confirm({ link }: Connection, grant: string, by: string): Promise<string[]> {
    try {
      const ended = await link.call(this.run, "revoke", [grant, by]);
      this.unconfirmed.delete(grant);
      return ended;
    } catch (error) {
      if (errorCode(error) === "not_found") this.unconfirmed.delete(grant);
      throw error;
    }
  }
}
