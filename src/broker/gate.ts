import type { CapabilitySpec } from "../core/capability.ts";
import type { CapabilityAction, Decision, Judge } from "../core/decision.ts";
import { errorMessage } from "../core/errors.ts";
import type { EventBody } from "../core/event.ts";
import type { Grant } from "./grant.ts";
import type { Ledger } from "./ledger.ts";
import type { Use } from "./provider.ts";
import { Refusal } from "./refusal.ts";
import type { Secrets } from "./secrets.ts";

const MOST_USES = 500_000;
const MOST_DISTINCT_REFUSALS = 2000;
const MOST_REPEATS = 5;
const FOLDED_PER_REPORT = 10_000;
/** A rule or a person who saw only the start of a target would judge something else. */
const LONGEST_TARGET = 256 * 1024;
const LONGEST_RECORDED = 2048;
/** Longer targets of allowed uses are recorded whole up to this sum, so that padding hides no statement. */
const ROOM_FOR_LONG_TARGETS = 64 * 1024 * 1024;

/** Resolves once the event is written, and with `isDurable` once it is on the disk. */
export type Recorder = (event: EventBody, isDurable: boolean) => Promise<void>;

/** What the record says of a use, or of a request that never became one. */
export type Attempt = Pick<CapabilityAction, "operation" | "writes" | "target">;

/** Where every use of a run's grants is decided and recorded. No method rejects. */
export class Gate {
  uses = 0;
  private readonly judge: Judge;
  private readonly record: Recorder;
  private readonly secrets: Secrets;
  private readonly ledger: Ledger | undefined;
  private readonly refusals = new Map<string, number>();
  private room = ROOM_FOR_LONG_TARGETS;
  private folded = 0;

  constructor(judge: Judge, record: Recorder, secrets: Secrets, ledger?: Ledger) {
    this.ledger = ledger;
    this.judge = judge;
    this.record = record;
    this.secrets = secrets;
  }

  /** The grant's own bounds hold whatever the rules say, and are checked again after any wait. */
  async admit(grant: Grant, use: Use<CapabilitySpec>, signal: AbortSignal): Promise<Decision> {
    const before = this.refusalOf(grant, use);
    if (before) return this.refuse(grant, before, use);
    const { name: capability, rule } = grant.started.capability;
    const { operation, writes, target, detail } = use;
    const { kind } = grant.spec;
    const action: CapabilityAction = { on: "capability", capability, kind, operation, writes, target, detail };
    const judged = await this.judge(action, { signal }).catch((error: unknown) =>
      denial("broker.judge", `The use could not be judged: ${errorMessage(error)}`),
    );
    const after = this.refusalOf(grant, use);
    if (after) return this.refuse(grant, after, use);
    if (judged && judged.effect !== "allow") return this.recordDenial(grant, use, { ...judged, effect: "deny" });

    // Nothing is awaited between that check and this count, which keeps it exact.
    const cost = use.isFree ? 0 : 1;
    grant.count(cost);
    try {
      if (this.ledger) await this.ledger.mayUse().then(() => this.ledger?.keep(grant.chain));
    } catch (error) {
      this.giveBack(grant, cost);
      return this.recordDenial(grant, use, denial("broker.unavailable", errorMessage(error), "Try again."));
    }
    this.uses++;
    const decision = judged ?? {
      effect: "allow",
      layer: "broker",
      rule,
      reason: `It is within the grant ${grant.id}.`,
    };
    try {
      await this.record({ ...this.eventOf(grant, use, decision), free: use.isFree || undefined }, writes);
    } catch {
      this.giveBack(grant, cost);
      return denial("broker.record", "The use could not be recorded.", "Free some space in $CORDON_HOME.");
    }
    const ended = grant.signal.aborted ? grant.ended() : undefined;
    return ended ? this.refuse(grant, ended, use) : decision;
  }

  /** `grant` is the one that came nearest. */
  refuse(grant: Grant, refusal: Refusal, attempt: Attempt): Promise<Decision> {
    const { rule } = grant.started.capability;
    const bound = refusal.bound ? `${rule}.${refusal.bound}` : rule;
    const isKey = refusal.bound !== "" && refusal.bound !== "revoked" && rule.startsWith("capabilities.");
    const remedy = refusal.remedy ?? (isKey ? widening(grant, bound) : undefined);
    const decision = denial(bound, this.shown(refusal.message), remedy);
    return this.recordDenial(grant, { ...attempt, operation: refusal.operation ?? attempt.operation }, decision);
  }

  /** Records how many refusals were left out of the record since the last call. */
  async reportFolded(): Promise<void> {
    const count = this.folded;
    this.folded = 0;
    if (count > 0) await this.record({ type: "sensor.lost", count, source: "capability.use" }, false).catch(() => {});
  }

  private giveBack(grant: Grant, cost: number): void {
    grant.count(-cost);
    this.ledger?.keep(grant.chain).catch(() => {});
  }

  private refusalOf(grant: Grant, use: Use<CapabilitySpec>): Refusal | undefined {
    if (this.uses >= MOST_USES) {
      return new Refusal("", `This run has made ${MOST_USES} uses.`, "Go on in a new run: cordon run --continue");
    }
    if (use.target.length > LONGEST_TARGET) return new Refusal("", "It is too long to be judged: the most is 256 KiB.");
    try {
      return grant.ended() ?? grant.crossedBy(use);
    } catch (error) {
      return error instanceof Refusal ? error : new Refusal("", `It could not be checked: ${errorMessage(error)}`);
    }
  }

  private async recordDenial(grant: Grant, attempt: Attempt, decision: Decision): Promise<Decision> {
    const event = this.eventOf(grant, attempt, decision);
    const key = `${grant.id} ${event.target} ${decision.rule} ${decision.reason}`;
    const count = this.refusals.get(key) ?? 0;
    if (count >= MOST_REPEATS || (count === 0 && this.refusals.size >= MOST_DISTINCT_REFUSALS)) {
      // Also reported on the way, in case the run is killed.
      if (++this.folded >= FOLDED_PER_REPORT) await this.reportFolded();
      return decision;
    }
    this.refusals.set(key, count + 1);
    await this.record(event, false).catch(() => this.folded++);
    return decision;
  }

  private eventOf(grant: Grant, attempt: Attempt, decision: Decision): Extract<EventBody, { type: "capability.use" }> {
    return {
      type: "capability.use",
      capability: grant.started.capability.name,
      grant: grant.id,
      kind: grant.spec.kind,
      operation: attempt.operation,
      writes: attempt.writes,
      target: (decision.effect === "allow" && this.whole(attempt.target)) || this.shown(attempt.target),
      decision,
    };
  }

  private whole(target: string): string | undefined {
    if (target.length <= LONGEST_RECORDED || target.length > this.room) return undefined;
    this.room -= target.length;
    return this.secrets.scrubText(target);
  }

  private shown(text: string): string {
    const scrubbed = this.secrets.scrubText(text.slice(0, 2 * LONGEST_RECORDED));
    return scrubbed.length > LONGEST_RECORDED ? `${scrubbed.slice(0, LONGEST_RECORDED)}…` : scrubbed;
  }
}

function widening(grant: Grant, bound: string): string {
  return grant.parent ? `Delegate a wider grant, or widen ${bound} in the policy.` : `Widen ${bound} in the policy.`;
}

function denial(rule: string, reason: string, remedy?: string): Decision {
  return { effect: "deny", layer: "broker", rule, reason, remedy };
}
