import type { Duplex } from "node:stream";
import {
  BROKER_HOST,
  type BrokeredDestination,
  type Capability,
  type CapabilitySpec,
  type Delegation,
  type DelegationRequest,
  type GrantStatus,
} from "../core/capability.ts";
import type { Judge } from "../core/decision.ts";
import { CordonError, errorMessage } from "../core/errors.ts";
import { insideName } from "../core/host.ts";
import { operatorOf } from "../core/host-context.ts";
import type { ToolSettings } from "../core/policy.ts";
import { type Arrival, grantsAt } from "./channel.ts";
import { type CredentialTools, SourcedCredential } from "./credentials.ts";
import { deriveGrant } from "./delegation.ts";
import { Gate, type Recorder } from "./gate.ts";
import { Grant, type Started } from "./grant.ts";
import { GrantTable, type Holder, isAgents } from "./grant-table.ts";
import { runHostCommand } from "./host-command.ts";
import { dispatch } from "./http/dispatch.ts";
import { HttpFront } from "./http/front.ts";
import type { BodyRoom } from "./http/request-body.ts";
import { insideSettings } from "./inside.ts";
import type { Ledger } from "./ledger.ts";
import type { ProviderContext, UpstreamOptions } from "./provider.ts";
import { loadProvider } from "./providers/index.ts";
import { Secrets } from "./secrets.ts";
import { streamSession } from "./stream-session.ts";
import { type Dialer, UpstreamServer } from "./upstream.ts";

const HELD_BODY_BYTES = 256 * 1024 * 1024;
const OWN_DESTINATION: BrokeredDestination = { host: BROKER_HOST, port: 80, protocol: "http", rule: "capabilities" };

export interface BrokeredRunOptions extends Pick<CredentialTools, "host" | "readPresetSecret"> {
  judge: Judge;
  record: Recorder;
  dialer: Dialer;
  ledger?: Ledger;
  /** Completes a client's TLS handshake in the name of `host`. */
  acceptTls(stream: Duplex, host: string, protocols: string[] | undefined): Promise<Duplex>;
}

/** The broker's side of one run. Nothing in it is shared with another. */
export class BrokeredRun {
  readonly options: BrokeredRunOptions;
  readonly table = new GrantTable();
  readonly secrets = new Secrets();
  readonly bodyRoom: BodyRoom = { left: HELD_BODY_BYTES };
  readonly gate: Gate;
  private readonly front = new HttpFront();
  private readonly servers: UpstreamServer[] = [];
  private readonly listed = new Map<string, UpstreamServer>();
  private waiting: Grant[] = [];

  constructor(options: BrokeredRunOptions) {
    this.options = options;
    this.gate = new Gate(options.judge, options.record, this.secrets, options.ledger);
  }

  /** Reads the credentials, and resolves to what tools need inside. Nothing is granted before `begin`. */
  async prepare(capabilities: Capability[]): Promise<ToolSettings> {
    const results = await Promise.allSettled(capabilities.map((capability) => this.start(capability)));
    const grants = results.map((result) => {
      if (result.status === "rejected") throw result.reason;
      const { spec, name } = result.value.capability;
      return new Grant(result.value, spec, undefined, this.options.ledger?.earlier(name)[0]);
    });
    const all = [...this.table.roots, ...grants];
    for (const grant of grants) refuseSharedPort(grant, all);
    this.waiting = grants;
    return insideSettings(all.filter(isAgents));
  }

  /** What tools need in a container that will hold only these of the prepared grants. */
  settingsOf(holder: readonly string[]): ToolSettings {
    return insideSettings(this.waiting.filter((grant) => holder.includes(grant.id)));
  }

  /** Starts the clocks, records the grants, and resolves to all the places that the broker serves. */
  async begin(): Promise<BrokeredDestination[]> {
    const { ledger } = this.options;
    const fresh: Grant[] = [];
    for (const grant of this.waiting.splice(0)) {
      if (this.restore(grant)) continue;
      grant.expireAt(Date.now() + (grant.started.capability.lifetime ?? Infinity));
      await this.recordGrant(grant, { destinations: destinationsOf(grant) });
      this.table.add(grant);
      fresh.push(grant);
    }
    if (fresh.length > 0) await ledger?.keep(fresh);
    return [...this.table.roots.flatMap(destinationsOf), OWN_DESTINATION];
  }

  accept(stream: Duplex, arrival: Arrival): void {
    const channel = { ...arrival, run: this };
    const [grant] = grantsAt(arrival, this.table.roots);
    const serving = grant?.started.provider.serve?.(streamSession(channel, stream, grant));
    if (serving) serving.catch(() => stream.destroy());
    else if (grant || arrival.destination.host === BROKER_HOST)
      this.front.serve(stream, (one) => dispatch(channel, one));
    else stream.destroy();
  }

  statuses(): GrantStatus[] {
    return this.table.all().map((grant) => grant.status());
  }

  async delegate(request: DelegationRequest, by: string): Promise<Delegation> {
    const grant = await deriveGrant(this.table, this.table.get(request.from), request);
    const { ledger } = this.options;
    try {
      await ledger?.keep([grant]);
      await this.recordGrant(grant, { by });
    } catch (error) {
      const ended = grant.revoke();
      ledger?.keep(ended).catch(() => {});
      throw error;
    }
    return { ...grant.info(), token: grant.token, env: insideSettings([grant]).env };
  }

  /** Acts before it records: a full disk must not keep a grant alive. Resolves to the ids that ended. */
  async revoke(id: string, by: string): Promise<string[]> {
    const grant = this.table.get(id);
    const revoked = grant.revoke();
    const ended = revoked.map((one) => one.id);
    const { name: capability } = grant.started.capability;
    const { ledger, record } = this.options;
    await Promise.all([
      // Also when nothing ended, since an earlier try may not have been stored.
      ledger?.keep(revoked),
      ended.length > 0 && record({ type: "capability.revoke", capability, grant: id, below: ended.slice(1), by }, true),
    ]);
    return ended;
  }

  /** The variables for a container that holds only these grants. */
  environmentOf(holder: Holder): Record<string, string> {
    return insideSettings(holder?.map((id) => this.table.get(id)) ?? this.table.held(undefined)).env;
  }

  /** A server for what `network.allow` lets pass. It shares no connection with those that get a credential. */
  withoutCredential(options: UpstreamOptions): UpstreamServer {
    const key = `${options.host}:${options.port} ${options.isSecure}`;
    const server = this.listed.get(key) ?? new UpstreamServer(options, this.options.dialer, false);
    this.listed.set(key, server);
    return server;
  }

  async close(): Promise<void> {
    for (const grant of this.table.all()) grant.revoke();
    for (const server of [...this.servers, ...this.listed.values()]) server.close();
    await this.gate.reportFolded();
  }

  /** Adds a grant that an earlier broker made, with those below it. False if it is new. */
  private restore(root: Grant): boolean {
    const [own, ...below] = this.options.ledger?.earlier(root.id) ?? [];
    if (!own) return false;
    this.table.add(root);
    this.gate.uses += root.used;
    for (const kept of below) {
      const parent = this.table.get(kept.id.slice(0, kept.id.lastIndexOf("/")));
      const spec = { ...parent.spec, uses: undefined, expires: undefined, ...kept.bounds } as CapabilitySpec;
      const isRevoked = kept.isRevoked || parent.isRevoked;
      this.table.add(new Grant(root.started, spec, parent, { ...kept, isRevoked }));
    }
    return true;
  }

  private async start(capability: Capability): Promise<Started> {
    try {
      const provider = await loadProvider(capability.spec.kind);
      return { capability, provider, service: await provider.start(capability.spec, this.contextOf(capability)) };
    } catch (error) {
      // A parser's message quotes its input, which can be part of a credential.
      const message = error instanceof SyntaxError ? "Its credential is not valid JSON." : errorMessage(error);
      const remedy = error instanceof CordonError ? error.remedy : undefined;
      throw new CordonError(`${capability.rule}: ${this.secrets.scrubText(message)}`, {
        remedy,
        place: capability.rule,
      });
    }
  }

  private contextOf({ name, folder }: Capability): ProviderContext {
    const { dialer, readPresetSecret } = this.options;
    const host = operatorOf(this.options.host);
    const keepSecret = (secret: string): void => this.secrets.keep(secret, name);
    const runCommand = (argv: string[], env?: Record<string, string>): Promise<string> =>
      runHostCommand(argv, folder, { ...host.env, ...env });
    return {
      name,
      host,
      home: this.options.host.home,
      runCommand,
      keepSecret,
      credential: (source) => new SourcedCredential(source, { host, runCommand, readPresetSecret, keepSecret }),
      scrub: (bytes) => this.secrets.scrub(bytes),
      reach: (options) => {
        dialer.check(options);
        const server = new UpstreamServer(options, dialer, true);
        this.servers.push(server);
        return server;
      },
    };
  }

  private recordGrant(grant: Grant, more: { by: string } | { destinations: BrokeredDestination[] }): Promise<void> {
    const { id, ...info } = grant.info();
    return this.options.record({ type: "capability.grant", grant: id, ...info, ...more }, false);
  }
}

function destinationsOf({ started: { service, provider, capability } }: Grant): BrokeredDestination[] {
  const protocol = provider.serve ? "stream" : "http";
  return service.destinations.map(({ host, port }) => ({
    host: insideName(host),
    port,
    protocol,
    rule: capability.rule,
  }));
}

function refuseSharedPort(grant: Grant, all: Grant[]): void {
  for (const destination of destinationsOf(grant)) {
    const other = grantsAt({ destination }, all).find(
      ({ started }) => started.provider.serve !== grant.started.provider.serve,
    );
    if (!other) continue;
    const place = `${destination.host}:${destination.port}`;
    throw new CordonError(
      `${destination.rule} and ${other.started.capability.rule} speak different protocols at ${place}.`,
    );
  }
}
