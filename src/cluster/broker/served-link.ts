import { randomUUID } from "node:crypto";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { decodeJwt } from "jose";
import * as z from "zod";
import type { BrokeredRun } from "../../broker/brokered-run.ts";
import type { Ledger } from "../../broker/ledger.ts";
import type { Capability } from "../../core/capability.ts";
import { CordonError, errorMessage } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { Log } from "../../core/log.ts";
import type { NetworkPolicy, ToolSettings } from "../../core/policy.ts";
import { printable } from "../../core/text.ts";
import { Turns } from "../../core/turns.ts";
import { LONGEST_TIMER_MS } from "../../core/wait.ts";
import { BrokerDialer } from "../../run/broker/dialer.ts";
import { type Handlers, Link } from "../../run/broker/link.ts";
import type { StreamOpening } from "../../run/broker/messages.ts";
import { runOver } from "../../run/broker/run-over.ts";
import type { VerifiedPod } from "../kube/identity.ts";
import { type CapabilityPick, picked } from "./picks.ts";
import type { PodWatch } from "./pod-watch.ts";
import type { Opening, ReplicaCalls, Restrictions, ServiceCalls } from "./protocol.ts";
import { REPLACED, RunLedger } from "./run-ledger.ts";
import type { BrokerSettings } from "./settings.ts";
import { dropWhenSilent } from "./silence.ts";
import type { GrantStore, Tenure } from "./store.ts";

export const POD_GONE = "The run's Pod is gone, so its grants have ended.";
const FOR_THE_REASON_MS = 1000;

const hostRules = z.array(
  z.object({ host: z.string(), ports: z.union([z.literal("any"), z.array(z.int())]), rule: z.string() }),
);
const restrictionsSchema = z.object({ deny: hostRules, ceiling: hostRules.optional() });
const openingSchema = z.object({ token: z.string().max(16_384), supervisor: z.uuid(), isAgain: z.boolean() });

/** What all of a broker's links share. */
export interface Shared {
  settings: BrokerSettings;
  /** A tenant's surroundings, with the broker's own as the operator's. */
  host: HostContext;
  store: GrantStore;
  pods: PodWatch;
  verify(token: string): Promise<VerifiedPod | undefined>;
  log: Log;
}

interface Opened {
  tenure: Tenure;
  pod: string;
  tenant: string;
  ledger: RunLedger;
  dialer: BrokerDialer;
  run: BrokeredRun;
}

/** One connection from a replica, which serves the one run that its worker's token stands for. */
export class ServedLink {
  opened: Opened | undefined;
  private readonly shared: Shared;
  private readonly socket: Socket;
  private readonly link: Link<ServiceCalls, ReplicaCalls>;
  private readonly granted = new Set<string>();
  private prepared: string[] = [];
  private readonly turns = new Turns();
  private expiry: NodeJS.Timeout | undefined;
  private hasEnded = false;

  constructor(socket: Socket, shared: Shared) {
    this.shared = shared;
    this.socket = socket;
    this.link = new Link<ServiceCalls, ReplicaCalls>(socket, {
      side: "broker",
      handlers: this.handlers(),
      lost: () => new Error("the replica has gone"),
      onStream: (stream, opening) => this.accept(stream, opening),
    });
    dropWhenSilent(socket);
    socket.once("close", () => this.stop());
  }

  /** Cuts the run's streams, and tells the replica why. The stored grants stay. */
  end(why: string): void {
    if (this.hasEnded) return;
    this.link.call("", "leaving", [why]).catch(() => {});
    this.socket.end();
    setTimeout(() => this.socket.destroy(), FOR_THE_REASON_MS).unref();
    this.stop();
  }

  private handlers(): Handlers<ServiceCalls> {
    return {
      open: ({ run }, opening) => this.turns.take(() => this.open(run, opening)),
      renew: ({ run }, token) => this.renew(run, token),
      ping: () => {},
      restrict: ({ run }, restrictions) => this.of(run).dialer.setNetwork(this.networkWith(restrictions)),
      prepare: ({ run }, picks) => this.turns.take(() => this.prepare(this.of(run), picks)),
      begin: ({ run }) =>
        this.turns.take(() => {
          for (const name of this.prepared.splice(0)) this.granted.add(name);
          return this.of(run).run.begin();
        }),
      settings: ({ run }, holder) => this.of(run).run.settingsOf(holder),
      grants: ({ run }) => this.of(run).run.statuses(),
      delegate: ({ run }, request, by) => this.of(run).run.delegate(request, by),
      revoke: ({ run }, grant, by) => this.of(run).run.revoke(grant, by),
      environment: ({ run }, holder) => this.of(run).run.environmentOf(holder),
      close: async ({ run }) => {
        const { tenure } = this.of(run);
        await Promise.all([this.stop(), this.shared.store.end(tenure)]);
      },
    };
  }

  private async open(id: string, opening: Opening): Promise<void> {
    if (this.opened) throw new CordonError("A link serves one run.");
    const { data } = openingSchema.safeParse(opening);
    if (!data) throw new CordonError("The broker cannot read this opening.");
    const { store, pods, host } = this.shared;
    const dialer = new BrokerDialer(this.networkWith(opening.restrictions));
    await pods.watching();
    const { uid: pod, namespace, tenant } = await this.check(id, data.token);
    const tenure = { run: id, session: randomUUID() };
    const kept = await store.claim({ ...data, ...tenure, tenant, namespace, pod });
    if (this.hasEnded) return;
    const ledger = new RunLedger(store, tenure, kept, () => this.end(REPLACED));
    const watched: Ledger = {
      earlier: (name) => ledger.earlier(name),
      keep: (grants) => ledger.keep(grants),
      mayUse: () => pods.watching(),
    };
    const run = runOver(this.link, id, { host, dialer, ledger: watched, readPresetSecret: noPresets });
    this.opened = { tenure, pod, tenant, ledger, dialer, run };
    if (pods.hasJustGone(pod)) this.end(POD_GONE);
    else this.expireWith(data.token);
  }

  private async renew(id: string, token: string): Promise<void> {
    const { pod, tenant } = this.of(id);
    try {
      const now = await this.check(id, String(token));
      if (now.uid !== pod || now.tenant !== tenant) throw refused("it is another Pod's");
    } catch (error) {
      // While the cluster cannot say, the last token holds until it expires.
      if (!(error instanceof CordonError && error.code === "unavailable")) this.end(errorMessage(error));
      throw error;
    }
    if (!this.hasEnded) this.expireWith(token);
  }

  /** Only the API server says whose the token is, and which run and tenant that Pod serves. */
  private async check(id: string, token: string): Promise<VerifiedPod & { tenant: string }> {
    const pod = await this.shared.verify(token);
    // The API server gives a token another minute.
    if (pod && timeLeft(token) <= 0) throw refused("it has expired");
    if (pod?.serves && pod.serves.run === id) return { ...pod, tenant: pod.serves.tenant };
    const error = refused(pod ? "its Pod does not serve this run" : "it is not a live worker's, for the broker");
    this.shared.log(`run ${printable(String(id).slice(0, 64))}: ${error.message}`);
    throw error;
  }

  private expireWith(token: string): void {
    clearTimeout(this.expiry);
    const left = Math.min(timeLeft(token), LONGEST_TIMER_MS);
    this.expiry = setTimeout(() => this.end("The worker's token has expired."), Math.max(left, 0)).unref();
  }

  private async prepare({ tenure, tenant, ledger, run }: Opened, picks: CapabilityPick[]): Promise<ToolSettings> {
    const offered = this.shared.settings.tenants.get(tenant) ?? [];
    const capabilities = picks.map((pick): Capability => {
      const asked = picked(pick, offered);
      const [kept] = ledger.earlier(asked.name);
      // The run goes on with the bounds that it had, as long as the operator allows those.
      return kept ? picked({ ...pick, bounds: kept.bounds }, offered) : asked;
    });
    const names = capabilities.map(({ name }) => name);
    // A second grant would have a count of its own.
    const twice = names.find((name, index) => this.granted.has(name) || names.indexOf(name) !== index);
    if (twice !== undefined) throw new CordonError(`The run already has ${twice}.`);
    const tools = await run.prepare(capabilities).catch((cause: unknown) => {
      // The cause says where the credential is.
      this.shared.log(`run ${tenure.run}: ${errorMessage(cause)}`);
      const rule = capabilities.find((one) => errorMessage(cause).startsWith(`${one.rule}:`))?.rule ?? "A capability";
      throw new CordonError(`${rule} cannot be used as the broker is set up.`, {
        remedy: "The broker's log says why.",
      });
    });
    this.prepared = names;
    if (this.hasEnded) await run.close();
    return tools;
  }

  private accept(stream: Duplex, { run, destination, holder, isListed }: StreamOpening): void {
    if (this.hasEnded || !this.opened || this.opened.tenure.run !== run) stream.destroy();
    else this.opened.run.accept(stream, { destination, holder, isListed });
  }

  /** Addresses, roots and the proxy are always the broker's own. */
  private networkWith(restrictions: Restrictions): NetworkPolicy {
    const { data } = restrictionsSchema.safeParse(restrictions);
    if (!data) throw new CordonError("The broker cannot read these restrictions.");
    const { network } = this.shared.settings;
    return { ...network, deny: [...network.deny, ...data.deny], ceiling: data.ceiling };
  }

  private of(id: string): Opened {
    if (this.hasEnded) throw new CordonError("The link to the broker has ended.", { code: "unavailable" });
    if (this.opened === undefined || this.opened.tenure.run !== id) throw new CordonError("This link has no such run.");
    return this.opened;
  }

  private async stop(): Promise<void> {
    this.hasEnded = true;
    clearTimeout(this.expiry);
    this.opened?.ledger.close();
    await this.opened?.run.close();
  }
}

function timeLeft(token: string): number {
  return 1000 * (decodeJwt(token).exp ?? 0) - Date.now();
}

function refused(why: string): CordonError {
  return new CordonError(`The broker refuses the worker's token: ${why}.`, { code: "failed" });
}

function noPresets(): Promise<string> {
  return Promise.reject(new CordonError("A cluster's broker has no presets."));
}
