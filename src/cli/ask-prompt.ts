import type { Decision } from "../core/decision.ts";
import { errorMessage } from "../core/errors.ts";
import { printable } from "../core/text.ts";
import type { Answer, Ask } from "../policy/approvals/desk.ts";
import type { AskWatcher } from "../run/action-policy.ts";
import { askLines } from "./ask-words.ts";
import type { Attachment } from "./attach.ts";
import { say } from "./output.ts";

/** Keys count only after this much quiet, so that neither typing meant for the command nor a terminal's reply answers. */
const SETTLE_MS = 600;
const LONGEST_SHOWN = 800;
const LONGEST_ANSWER = 8;
/** Ends any half-sent sequence, then undoes what could hide or garble text: character sets, colours, held updates, no wrap. */
const PLAIN_TERMINAL = "\x18\x1b\\\x0f\x1b(B\x1b[0m\x1b]110\x07\x1b]111\x07\x1b[?2026l\x1b[?7h";
const ANSWERS: Record<string, Pick<Answer, "answer" | "scope">> = {
  y: { answer: "approve", scope: "once" },
  yes: { answer: "approve", scope: "once" },
  run: { answer: "approve", scope: "run" },
  n: { answer: "deny", scope: "once" },
  no: { answer: "deny", scope: "once" },
};

type Reply = (id: string, answer: Pick<Answer, "answer" | "scope">) => Promise<void>;

function elsewhere({ id }: Ask): string {
  return `answer from another terminal: cordon approve ${id}, or cordon deny ${id}`;
}

/** Where the sandbox's output could reach the terminal past us, an ask is only announced. */
export const askNotices: AskWatcher = {
  opened: (ask) => say(...askLines(ask, LONGEST_SHOWN).lines, `  ${elsewhere(ask)}`),
  closed: (ask, outcome) => say(`ask ${ask.id}: ${outcome.reason}`),
  warn: say,
};

/** Asks on the run's terminal. Meanwhile the sandbox's output is held back, and no key reaches it. */
export class AskPrompt implements AskWatcher {
  private readonly attachment: Attachment;
  private readonly reply: Reply;
  private queue: Ask[] = [];
  private giveBack: (() => void) | undefined;
  private settling: NodeJS.Timeout | undefined;
  private isListening = false;
  private typed = "";

  constructor(attachment: Attachment, reply: Reply) {
    this.attachment = attachment;
    this.reply = reply;
  }

  opened(ask: Ask): void {
    this.queue.push(ask);
    if (this.queue.length === 1) this.show(ask);
  }

  closed(ask: Ask, outcome: Decision): void {
    const wasShown = this.queue[0] === ask;
    this.queue = this.queue.filter((other) => other !== ask);
    if (!wasShown) return;
    clearTimeout(this.settling);
    this.warn(`ask ${ask.id}: ${outcome.reason}`);
    if (this.queue[0]) this.show(this.queue[0]);
    else {
      this.giveBack?.();
      this.giveBack = undefined;
    }
  }

  warn(message: string): void {
    this.writeLines("\r\n", [message]);
  }

  private show(ask: Ask): void {
    this.giveBack ??= this.attachment.borrowTerminal((keys) => this.read(keys));
    const { lines } = askLines(ask, LONGEST_SHOWN);
    this.writeLines(`${PLAIN_TERMINAL}\r\n\x1b[J`, [...lines, `  or ${elsewhere(ask)}`]);
    this.settle();
  }

  private settle(): void {
    this.isListening = false;
    this.typed = "";
    clearTimeout(this.settling);
    this.settling = setTimeout(() => {
      this.isListening = true;
      const isWhole = this.queue[0] && askLines(this.queue[0], LONGEST_SHOWN).isWhole;
      this.attachment.write(
        `\r\x1b[Kcordon: ${isWhole ? "approve? y (once), run (until the run ends), n" : "too long to approve here; n denies"}: `,
      );
    }, SETTLE_MS);
  }

  private read(keys: Buffer): void {
    const ask = this.queue[0];
    if (!ask) return;
    if (keys.includes("\x03")) this.answer(ask, "n");
    // Whatever a terminal sends by itself starts with an escape.
    else if (!this.isListening || keys.includes("\x1b")) this.settle();
    else for (const key of keys.toString("latin1")) if (this.isListening) this.press(ask, key);
  }

  private press(ask: Ask, key: string): void {
    if (key === "\r" || key === "\n") {
      this.answer(ask, this.typed.toLowerCase());
    } else if ((key === "\x7f" || key === "\b") && this.typed) {
      this.typed = this.typed.slice(0, -1);
      this.attachment.write("\b \b");
    } else if (/[ -~]/.test(key) && this.typed.length < LONGEST_ANSWER) {
      this.typed += key;
      this.attachment.write(key);
    }
  }

  private answer(ask: Ask, word: string): void {
    const answer = Object.hasOwn(ANSWERS, word) ? ANSWERS[word] : undefined;
    if (answer && (answer.answer === "deny" || askLines(ask, LONGEST_SHOWN).isWhole)) {
      this.isListening = false;
      this.reply(ask.id, answer).catch((error: unknown) => this.warn(errorMessage(error)));
    } else {
      this.settle();
    }
  }

  /** The terminal is raw, so lines need their carriage returns. */
  private writeLines(prefix: string, lines: string[]): void {
    this.attachment.write(prefix + lines.map((line) => `cordon: ${printable(line)}\r\n`).join(""));
  }
}
