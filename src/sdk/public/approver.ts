import { setMaxListeners } from "node:events";
import { errorMessage } from "../../core/errors.ts";
import type { Answer } from "../../policy/approvals/desk.ts";
import type { PendingApproval } from "../driver.ts";
import { invalid, type SandboxError } from "../errors.ts";
import type { HandleDriver } from "./connect.ts";

/** `undefined` leaves the ask to someone else. */
export type ApprovalAnswer =
  boolean | Answer["answer"] | { answer: Answer["answer"]; scope?: Answer["scope"] } | undefined;

/** `signal` is aborted once the ask no longer waits. A handler that throws has said no. */
export type ApprovalHandler = (
  approval: PendingApproval,
  context: { signal: AbortSignal },
) => ApprovalAnswer | void | Promise<ApprovalAnswer> | Promise<void>;

const SHORTEST_PAUSE_MS = 20;
const LONGEST_PAUSE_MS = 1000;

export function answerOf(given: unknown): Omit<Answer, "by"> {
  const { answer, scope = "once" } = (typeof given === "object" && given ? given : { answer: given }) as Answer;
  const word = (answer as unknown) === true ? "approve" : (answer as unknown) === false ? "deny" : answer;
  if ((word === "approve" || word === "deny") && (scope === "once" || scope === "run")) return { answer: word, scope };
  throw invalid("answer", 'Expected true, false, "approve", "deny", or { answer, scope }.');
}

/**
 * Hands each of a sandbox's asks to a handler, once. It polls: a stream of events would carry the whole record,
 * and would keep alive a script that has only forgotten to stop its sandbox.
 */
export class Approver {
  private readonly driver: HandleDriver;
  private readonly id: string;
  private readonly handler: ApprovalHandler;
  private readonly holdsProcess: boolean;
  private readonly waiting = new Map<string, AbortController>();
  private pause = SHORTEST_PAUSE_MS;
  private timer: NodeJS.Timeout | undefined;
  private readonly closing = new AbortController();

  constructor(driver: HandleDriver, id: string, handler: ApprovalHandler, holdsProcess: boolean) {
    this.holdsProcess = holdsProcess;
    this.driver = driver;
    this.id = id;
    this.handler = handler;
    setMaxListeners(0, this.closing.signal);
    this.schedule();
    driver.attend?.(id, this.closing.signal);
  }

  /** Something has started that may ask soon. */
  expect(): void {
    const wasSlow = this.pause > SHORTEST_PAUSE_MS;
    this.pause = SHORTEST_PAUSE_MS;
    if (this.timer && wasSlow) this.schedule();
  }

  /** Keeps the process alive while a detached command runs, since that may still ask. */
  outlast(command: string): void {
    this.driver.getCommand(this.id, command, { wait: true, signal: this.closing.signal }).catch(() => {});
  }

  close(): void {
    this.closing.abort();
    clearTimeout(this.timer);
    this.update([]);
  }

  private schedule(): void {
    clearTimeout(this.timer);
    if (this.closing.signal.aborted) return;
    this.timer = setTimeout(() => this.poll(), this.pause);
    if (!this.holdsProcess) this.timer.unref();
  }

  private async poll(): Promise<void> {
    this.timer = undefined;
    this.pause = Math.min(this.pause * 1.5, LONGEST_PAUSE_MS);
    try {
      const asks = await this.driver.approvals(this.id);
      if (!this.closing.signal.aborted) this.update(asks);
      const isQuiet = asks.length === 0 && this.pause === LONGEST_PAUSE_MS;
      if (isQuiet && (await this.driver.get(this.id)).status !== "running") this.close();
    } catch (error) {
      const { code } = error as SandboxError;
      if (code === "denied" || code === "unauthenticated") warn("cannot see the asks", error);
      if (code !== "unavailable" && code !== "quota" && code !== "failed") this.close();
    }
    this.schedule();
  }

  private update(asks: PendingApproval[]): void {
    for (const [id, withdrawal] of this.waiting) {
      if (!asks.some((ask) => ask.id === id) && this.waiting.delete(id)) withdrawal.abort();
    }
    for (const ask of asks.filter(({ id }) => !this.waiting.has(id))) {
      const withdrawal = new AbortController();
      this.waiting.set(ask.id, withdrawal);
      void this.settle(ask, withdrawal.signal);
    }
  }

  private async settle(ask: PendingApproval, signal: AbortSignal): Promise<void> {
    let answer = answerOf(false);
    try {
      const given = await this.handler(ask, { signal });
      if (given === undefined) return;
      answer = answerOf(given);
    } catch (error) {
      if (!signal.aborted) warn("failed, so the action is denied", error);
    }
    if (signal.aborted) return;
    await this.driver.answer(ask.id, answer).catch((error: SandboxError) => {
      const isSettled = ["not_found", "conflict", "not_running"].includes(error.code);
      if (!isSettled) warn("could not answer, so the action still waits", error);
    });
    this.expect();
  }
}

function warn(what: string, error: unknown): void {
  process.emitWarning(`onApproval ${what}: ${errorMessage(error)}`, "CordonWarning");
}
