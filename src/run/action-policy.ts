import type { Action, Decision, ExecAction, JudgeOptions } from "../core/decision.ts";
import { errorMessage } from "../core/errors.ts";
import type { Emit } from "../core/event.ts";
import type { Policy } from "../core/policy.ts";
import type { ApprovalDesk, Ask } from "../policy/approvals/desk.ts";
import type { RuleSet, RunFacts } from "../policy/rules/index.ts";
import type { RunInfo } from "./store.ts";

/** The commands before it in a shell's text can take a while. */
const AHEAD_MS = 30 * 60_000;
const MOST_AHEAD = 100;

/** Whoever shows a run's asks to the person. */
export interface AskWatcher {
  opened(ask: Ask): void;
  closed(ask: Ask, outcome: Decision): void;
  warn(message: string): void;
}

export interface ActionPolicyOptions {
  run: RunInfo;
  /** Resolves once the event is on the disk. */
  record: Emit;
  isCi: boolean;
}

/** A run's rules and approvals. With no rule and no ask, neither is loaded. */
export class ActionPolicy {
  watcher: AskWatcher | undefined;
  /** How many programs listen for asks. With one, CI does not mean that nobody can answer. */
  approvers = 0;
  /** In a run with sensitive files: resolves once `taint` has been called for all that has happened so far. */
  catchUp: (() => Promise<void>) | undefined;
  private readonly options: ActionPolicyOptions;
  private readonly ending = new AbortController();
  private facts: RunFacts = { tainted: false };
  private ahead: { key: string; answer: Decision; expires: number }[] = [];
  private policy: Policy;
  private rules: RuleSet | undefined;
  private desk: Promise<ApprovalDesk> | undefined;

  private constructor(policy: Policy, options: ActionPolicyOptions) {
    this.policy = policy;
    this.options = options;
  }

  static async create(policy: Policy, options: ActionPolicyOptions): Promise<ActionPolicy> {
    const actions = new ActionPolicy(policy, options);
    await actions.setPolicy(policy);
    return actions;
  }

  /** What waited under the old policy is denied, since the new one has not judged it. */
  async setPolicy(policy: Policy): Promise<void> {
    const desk = await this.desk;
    this.rules = policy.rules.length > 0 ? await compiled(policy) : undefined;
    this.policy = policy;
    this.ahead = [];
    desk?.forgetAnswers();
    await desk?.denyAll("policy reload", "The policy changed while it waited. Try it again.");
  }

  get webhook(): string | undefined {
    return this.policy.approvals.webhook;
  }

  needsRequests(host: string, port: number): boolean {
    return this.rules?.needsRequests(host, port) ?? false;
  }

  concerns(on: Action["on"]): boolean {
    return this.rules?.concerns(on) ?? false;
  }

  /** A person has approved this command in a hook. That covers one start of it, under the same rule. */
  approveAhead(action: ExecAction, answer: Decision): void {
    if (!answer.approval) return;
    this.ahead.push({ key: aheadKey(action, answer), answer, expires: Date.now() + AHEAD_MS });
    this.ahead = this.ahead.slice(-MOST_AHEAD);
  }

  /** Uses up such an approval. */
  takeApprovedAhead(action: ExecAction, question: Decision): Decision | undefined {
    const wanted = aheadKey(action, question);
    const index = this.ahead.findIndex(({ key, expires }) => key === wanted && expires > Date.now());
    return index < 0 ? undefined : this.ahead.splice(index, 1)[0]?.answer;
  }

  /** What the rules say, before anyone is asked. */
  decide(action: Action): Decision | undefined {
    return this.rules?.decide(action, this.facts);
  }

  /** From here on `run.tainted` is true. Returns what says of an action that was allowed before whether it still is. */
  taint(): (action: Action) => Decision | undefined {
    const before = this.facts;
    this.facts = { tainted: true };
    return (action) => {
      const decision = this.decide(action);
      const isNew = decision && decision.rule !== this.rules?.decide(action, before)?.rule;
      return isNew ? { ...decision, effect: "deny" } : undefined;
    };
  }

  readonly judge = async (action: Action, options: JudgeOptions = {}): Promise<Decision | undefined> => {
    await this.catchUp?.();
    const { facts } = this;
    const decision = this.decide(action) ?? options.ask;
    if (decision?.effect !== "ask") return decision;
    const answer = await (await this.approvals()).ask(action, decision, options.signal);
    // The person answered a question about a run that has been tainted since.
    const latest = answer.effect === "allow" && facts !== this.facts ? this.decide(action) : undefined;
    return latest && latest.rule !== decision.rule ? this.judge(action, options) : answer;
  };

  approvals(): Promise<ApprovalDesk> {
    this.desk ??= import("../policy/approvals/desk.ts").then(
      ({ ApprovalDesk }) =>
        new ApprovalDesk({
          record: this.options.record,
          timeout: () => this.policy.approvals.timeout,
          unattended: () =>
            this.options.isCi && this.approvers === 0 && !this.policy.approvals.webhook
              ? "CI is set, with no approvals.webhook to tell anyone."
              : undefined,
          onOpen: (ask) => {
            this.watcher?.opened(ask);
            void this.announce(ask);
          },
          onClose: (ask, outcome) => this.watcher?.closed(ask, outcome),
        }),
    );
    return this.desk;
  }

  async close(): Promise<void> {
    // Only an ask is announced, and an abort takes a millisecond to load.
    if (this.desk) this.ending.abort();
    await (await this.desk)?.close();
  }

  private async announce(ask: Ask): Promise<void> {
    const { webhook } = this.policy.approvals;
    if (!webhook) return;
    try {
      await (await import("../policy/approvals/webhook.ts")).announce(
        webhook,
        this.options.run,
        ask,
        this.ending.signal,
      );
    } catch (error) {
      const cause = errorMessage((error as Error).cause ?? error);
      if (!this.ending.signal.aborted) this.watcher?.warn(`approvals.webhook was not told of ask ${ask.id}: ${cause}`);
    }
  }
}

async function compiled({ rules, network }: Policy): Promise<RuleSet> {
  if (network.isRemote) return (await import("../policy/rules/timed.ts")).compileTimedRules(rules);
  return (await import("../policy/rules/index.ts")).compileRules(rules);
}

function aheadKey({ program, args, cwd }: ExecAction, { rule }: Decision): string {
  return JSON.stringify([rule, program, args, cwd]);
}
