import { randomBytes } from "node:crypto";
import type { Action, Decision } from "../../core/decision.ts";
import { type Deferred, deferred } from "../../core/deferred.ts";
import { CordonError, errorMessage } from "../../core/errors.ts";
import type { Emit } from "../../core/event.ts";
import { formatDuration } from "../../core/units.ts";

/** More than a person could read. */
export const MOST_WAITING = 50;
/** Each ask is recorded and synced, so a workload must not be able to make them without end. */
const MOST_ASKS = 10_000;

export interface Ask {
  id: string;
  action: Action;
  rule: string;
  reason: string;
  requestedAt: string;
  expires: string;
  /** How many identical actions one answer settles. */
  waiting: number;
}

export interface Answer {
  answer: "approve" | "deny";
  scope: "once" | "run";
  by: string;
}

export interface DeskOptions {
  /** Resolves once the event is on the disk. */
  record: Emit;
  timeout: () => number;
  /** Why nobody can answer, if so. */
  unattended: () => string | undefined;
  /** Called once an ask can be answered, and again once it no longer can. */
  onOpen(ask: Ask): void;
  onClose(ask: Ask, outcome: Decision): void;
}

interface Held {
  ask: Ask;
  /** The same for identical actions under one rule. */
  key: string;
  isOpen: boolean;
  outcome: Deferred<Decision>;
  timer?: NodeJS.Timeout;
}

/** Holds one run's asks until a person answers. No answer means no. */
export class ApprovalDesk {
  private readonly options: DeskOptions;
  private readonly held = new Set<Held>();
  private readonly forTheRun = new Map<string, Decision>();
  private askCount = 0;
  private isClosed = false;
  private lastOpening: Promise<void> = Promise.resolve();

  constructor(options: DeskOptions) {
    this.options = options;
  }

  /** Resolves to an allow or a denial. `signal` withdraws this one waiter. */
  ask(action: Action, question: Decision, signal?: AbortSignal): Promise<Decision> {
    const key = JSON.stringify([question.rule, action]);
    // Each use of a capability or a tool has an effect of its own, so one answer must not release a queue of them.
    const joined = action.on === "capability" || action.on === "tool" ? undefined : this.identical(key)[0];
    const settled = this.forTheRun.get(key) ?? this.refusal(joined !== undefined, question, signal);
    if (settled) return Promise.resolve(settled);
    const held = joined ?? this.open(key, action, question);
    held.ask.waiting++;
    const left = deferred<Decision>();
    const leave = (): void => {
      const outcome = denial(question.rule, "The action was withdrawn before anyone answered.", held.ask.id);
      left.resolve(outcome);
      if (--held.ask.waiting === 0) void this.settle(held, { answer: "deny", scope: "once", by: "withdrawn" }, outcome);
    };
    signal?.addEventListener("abort", leave, { once: true });
    return Promise.race([held.outcome.promise, left.promise]).finally(() =>
      signal?.removeEventListener("abort", leave),
    );
  }

  /** An ask can be read in the record a moment before it can be answered. This waits for that moment. */
  async caughtUp(): Promise<this> {
    await this.lastOpening;
    return this;
  }

  list(): Ask[] {
    return [...this.held].filter(({ isOpen }) => isOpen).map(({ ask }) => ask);
  }

  async answer(id: string, answer: Answer): Promise<void> {
    const held = [...this.held].find(({ ask, isOpen }) => isOpen && ask.id === id);
    if (!held)
      throw new CordonError(`Ask ${id} is no longer waiting.`, {
        remedy: "List those that are with: cordon approvals",
        code: "not_found",
      });
    const { rule, reason } = held.ask;
    const extent = answer.scope === "run" ? " for the rest of the run" : "";
    const outcome: Decision =
      answer.answer === "approve"
        ? { effect: "allow", layer: "approval", rule, reason: `${answer.by} approved it${extent}.`, approval: id }
        : denial(rule, `${answer.by} denied it${extent}. ${reason}`, id);
    const failure = await this.settle(held, answer, outcome);
    if (failure) throw failure;
  }

  /** Answers that were given for the run belong to the rules of that time. */
  forgetAnswers(): void {
    this.forTheRun.clear();
  }

  async denyAll(by: string, reason: string): Promise<void> {
    const all = [...this.held];
    await Promise.all(
      all.map((held) =>
        this.settle(held, { answer: "deny", scope: "once", by }, denial(held.ask.rule, reason, held.ask.id)),
      ),
    );
  }

  close(): Promise<void> {
    this.isClosed = true;
    return this.denyAll("end of run", "The run ended before anyone answered.");
  }

  private identical(key: string): Held[] {
    return [...this.held].filter((held) => held.key === key);
  }

  private refusal(isJoining: boolean, { rule, reason }: Decision, signal?: AbortSignal): Decision | undefined {
    if (this.isClosed || signal?.aborted) return denial(rule, "The action was withdrawn before anyone was asked.");
    const unattended = this.options.unattended();
    if (unattended) return denial(rule, `${reason} It needs approval, and ${unattended}`);
    if (isJoining || (this.held.size < MOST_WAITING && this.askCount < MOST_ASKS)) return undefined;
    return denial(rule, `It needs approval, and a run may have ${MOST_WAITING} asks waiting, and ${MOST_ASKS} in all.`);
  }

  private open(key: string, action: Action, question: Decision): Held {
    const timeout = this.options.timeout();
    const [requestedAt, expires] = [new Date().toISOString(), new Date(Date.now() + timeout).toISOString()];
    const { rule, reason } = question;
    const id = randomBytes(4).toString("hex");
    const held: Held = {
      ask: { id, action, rule, reason, requestedAt, expires, waiting: 0 },
      key,
      isOpen: false,
      outcome: deferred(),
    };
    const giveUp = (by: string, why: string): void =>
      void this.settle(held, { answer: "deny", scope: "once", by }, denial(rule, why, id));
    this.askCount++;
    this.held.add(held);
    held.timer = setTimeout(
      () => giveUp("timeout", `Nobody answered within ${formatDuration(timeout)}. ${reason}`),
      timeout,
    );
    this.lastOpening = this.options.record({ type: "approval.request", id, action, decision: question, expires }).then(
      () => {
        held.isOpen = this.held.has(held);
        if (held.isOpen) this.options.onOpen(held.ask);
      },
      (error: unknown) => giveUp("record", `The ask could not be recorded: ${errorMessage(error)}`),
    );
    return held;
  }

  /** The answer is on the disk before anything goes on. Resolves to the error, if it could not be written. */
  private async settle(held: Held, answer: Answer, wanted: Decision): Promise<unknown> {
    if (!this.held.delete(held)) return undefined;
    const { id, rule } = held.ask;
    clearTimeout(held.timer);
    const failure = await this.options
      .record({ type: "approval.answer", id, ...answer })
      .catch((error: unknown) => error);
    const outcome = failure ? denial(rule, `The answer could not be recorded: ${errorMessage(failure)}`, id) : wanted;
    held.outcome.resolve(outcome);
    if (!failure && answer.scope === "run") {
      this.forTheRun.set(held.key, outcome);
      // The same action may wait as an ask of its own, or have been asked again while the answer was being written.
      const [again] = this.identical(held.key);
      if (again) await this.settle(again, answer, outcome);
    }
    if (held.isOpen) this.options.onClose(held.ask, outcome);
    return failure;
  }
}

function denial(rule: string, reason: string, approval?: string): Decision {
  const remedy = "Answer while it waits: cordon approvals, then cordon approve ID.";
  return { effect: "deny", layer: "approval", rule, reason, remedy, approval };
}
