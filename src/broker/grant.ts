import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Capability, CapabilitySpec, GrantInfo, GrantStatus } from "../core/capability.ts";
import { LONGEST_TIMER_MS } from "../core/wait.ts";
import type { KeptGrant } from "./ledger.ts";
import type { Provider, Service, Use } from "./provider.ts";
import { Refusal } from "./refusal.ts";

export const TOKEN_PATTERN = /cordon_[0-9a-f]{40}/;
const NOT_BOUNDS = ["kind", "credential", "token_env", "require_token", "expires", "uses"];

/** A capability whose provider has started. */
export interface Started {
  capability: Capability;
  provider: Provider<CapabilitySpec>;
  service: Service<CapabilitySpec>;
}

/** One node of a capability's tree. All that it allows must also be allowed by each grant above it. */
export class Grant {
  readonly id: string;
  readonly token: string;
  readonly started: Started;
  readonly spec: CapabilitySpec;
  /** This grant, then each one above it. */
  readonly chain: Grant[];
  readonly children: Grant[] = [];
  /** Aborted when it is revoked or expires. */
  readonly signal: AbortSignal;
  expiresAt = Infinity;
  used = 0;
  spent = 0;
  isRevoked = false;
  private readonly ending = new AbortController();
  private timer: NodeJS.Timeout | undefined;

  constructor(started: Started, spec: CapabilitySpec, parent?: Grant, kept?: KeptGrant) {
    this.token = kept?.token ?? `cordon_${randomBytes(20).toString("hex")}`;
    this.started = started;
    this.spec = spec;
    this.id = parent ? `${parent.id}/${parent.children.push(this)}` : started.capability.name;
    this.chain = [this, ...(parent?.chain ?? [])];
    this.signal = this.ending.signal;
    setMaxListeners(0, this.signal);
    if (!kept) return;
    if (kept.id !== this.id) throw new Error(`The stored grants have a gap before ${kept.id}.`);
    [this.used, this.spent] = [kept.used, kept.spent];
    this.expireAt(kept.expiresAt);
    if (kept.isRevoked) this.revoke();
  }

  get parent(): Grant | undefined {
    return this.chain[1];
  }

  get usesLeft(): number {
    return Math.min(...this.chain.map(({ spec, used }) => (spec.uses ?? Infinity) - used));
  }

  expireAt(time: number): void {
    this.expiresAt = Math.min(time, this.parent?.expiresAt ?? Infinity);
    const watch = (): void => {
      const left = this.expiresAt - Date.now();
      if (left <= 0) this.ending.abort();
      else if (left < Infinity) this.timer = setTimeout(watch, Math.min(left, LONGEST_TIMER_MS)).unref();
    };
    watch();
  }

  /** Why it can no longer be used. */
  ended(): Refusal | undefined {
    const { state } = this;
    if (state === "revoked") return new Refusal("revoked", `The grant ${this.id} has been revoked.`);
    if (state === "expired") {
      return new Refusal("expires", `The grant ${this.id} expired at ${new Date(this.expiresAt).toISOString()}.`);
    }
    const spent = state === "used up" && this.chain.find(({ spec, used }) => used >= (spec.uses ?? Infinity));
    return spent ? new Refusal("uses", `The grant ${spent.id} is used up: it had ${spent.spec.uses}.`) : undefined;
  }

  /** The first bound on the way up that a use would cross. */
  crossedBy(use: Use<CapabilitySpec>): Refusal | undefined {
    for (const { spec, spent } of this.chain) {
      const refusal = use.check(spec, spent);
      if (refusal) return refusal;
    }
    return undefined;
  }

  count(uses: number): void {
    for (const grant of this.chain) grant.used += uses;
  }

  spend(amount: number): void {
    for (const grant of this.chain) grant.spent += amount;
  }

  /** Returns the grants that end by this, itself first. */
  revoke(): Grant[] {
    if (this.isRevoked) return [];
    this.isRevoked = true;
    clearTimeout(this.timer);
    const below = this.children.flatMap((child) => child.revoke());
    this.ending.abort();
    return [this, ...below];
  }

  info(): GrantInfo {
    const { id, spec, parent, expiresAt } = this;
    return {
      id,
      capability: this.started.capability.name,
      kind: spec.kind,
      parent: parent?.id,
      bounds: Object.fromEntries(Object.entries(spec).filter(([key]) => !NOT_BOUNDS.includes(key))),
      expires: expiresAt < Infinity ? new Date(expiresAt).toISOString() : undefined,
      uses: spec.uses,
    };
  }

  status(): GrantStatus {
    return { ...this.info(), state: this.state, used: this.used, spent: this.spent || undefined };
  }

  private get state(): GrantStatus["state"] {
    if (this.isRevoked) return "revoked";
    if (this.signal.aborted || Date.now() >= this.expiresAt) return "expired";
    return this.usesLeft > 0 ? "active" : "used up";
  }
}
