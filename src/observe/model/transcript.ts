import type { Intent } from "../../core/intent.ts";
import type { Recorded } from "../../core/recorded.ts";
import { sha256 } from "../../core/sha256.ts";
import { AwaitedCalls } from "./awaited.ts";
import { claimsIn } from "./claims.ts";
import type { AskedCall, GivenResult } from "./formats/format.ts";
import type { Journal } from "./journal.ts";
import { meaningOf } from "./meaning.ts";
import { outcomeOf } from "./outcome.ts";

type ModelCall = Omit<Extract<Intent, { type: "model.call" }>, "type" | "claims"> & { reply: string };

/** Turns what was decoded into the events of one run. */
export class Transcript {
  private readonly journal: Journal;
  private readonly recorded: Recorded;
  private readonly keepsText: boolean;
  private readonly awaited: AwaitedCalls;
  private readonly usedIds = new Set<string>();
  private toolCalls = 0;

  constructor(journal: Journal, recorded: Recorded, keepsText: boolean, mostAwaited: number) {
    this.journal = journal;
    this.recorded = recorded;
    this.keepsText = keepsText;
    this.awaited = new AwaitedCalls(mostAwaited, () => journal.lose("tool.result"));
  }

  toolCall(call: number, asked: AskedCall): void {
    const { recorded } = this;
    const { input, at } = asked;
    this.toolCalls++;
    const given = recorded.name(asked.id);
    const id = given === "" || this.usedIds.has(given) ? `${given}#${this.toolCalls}` : given;
    const tool = recorded.name(asked.tool);
    const meaning = meaningOf(asked.tool, input, recorded.redact);
    const fields = recorded.arguments(typeof input === "string" ? { input } : input);
    if (!this.journal.add({ type: "tool.call", call, id, tool, arguments: fields, at, meaning })) return;
    this.usedIds.add(id);
    const isShell = meaning.kind === "shell";
    this.awaited.add(asked, { id, tool, isShell, printsExitCode: isShell && /exit code/i.test(meaning.command) });
  }

  toolResults(call: number, at: number, results: GivenResult[]): void {
    for (const [asked, result] of this.awaited.take(results)) {
      const { steadyText, ...outcome } = outcomeOf(asked, result);
      this.journal.add({
        type: "tool.result",
        call,
        id: asked.id,
        at,
        bytes: Buffer.byteLength(result.text),
        digest: sha256(this.recorded.redact(steadyText)),
        ...outcome,
        text: this.kept(result.text),
      });
    }
  }

  modelCall({ reply, model, ...fields }: ModelCall): void {
    const claims = claimsIn(this.recorded.redact(reply));
    this.journal.add({
      type: "model.call",
      ...fields,
      model: this.recorded.name(model),
      claims: claims.length > 0 ? claims : undefined,
      reply: this.kept(reply),
    });
  }

  gap(host: string, path: string, reason: string): void {
    this.journal.add({ type: "model.undecoded", host, path: this.recorded.name(path), reason });
  }

  /** What the record may hold of a prompt, a reply or a result. */
  kept(text: string): string | undefined {
    return (this.keepsText && this.recorded.text(text.trim())) || undefined;
  }
}
