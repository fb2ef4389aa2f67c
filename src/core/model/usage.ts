import { isObject, type JsonObject, parseObject } from "../json.ts";
import type { WireFormat } from "./routes.ts";

const ANTHROPIC_INPUTS = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
const ANTHROPIC_COUNTS = [...ANTHROPIC_INPUTS, "output_tokens"];

/** Tokens. Input includes what came from a cache or went into one, and output includes reasoning. */
export interface Usage {
  input: number;
  output: number;
  /** False while the answer is still being written. */
  isFinal: boolean;
}

/** Follows the counts that a vendor reports over one answer. Each report is a running total. */
export class UsageCounter {
  usage: Usage | undefined;
  private readonly format: WireFormat;
  /** A later report of Anthropic's can leave out what has not changed. Only counts are kept, so none slows the next. */
  private readonly known: JsonObject = {};
  private passes = { input: 0, output: 0 };

  constructor(format: WireFormat) {
    this.format = format;
  }

  /** Takes a message's text. Returns whether the message is there only for its counts. */
  add(data: string): boolean {
    const message = data.includes('"usage') ? parseObject(data) : undefined;
    const usage = message && this.usageIn(message);
    if (!usage) return false;
    this.usage = usage;
    return Array.isArray(message.choices) && message.choices.length === 0;
  }

  private usageIn(message: JsonObject): Usage | undefined {
    if (this.format === "gemini") return geminiUsage(message);
    const inner = this.format === "messages" ? message.message : message.response;
    const { usage } = isObject(inner) ? inner : message;
    if (!isObject(usage)) return undefined;
    if (this.format === "chat") return usageOf(usage.prompt_tokens, usage.completion_tokens, usage.total_tokens, true);
    if (this.format === "responses") return usageOf(usage.input_tokens, usage.output_tokens, usage.total_tokens, true);
    for (const key of ANTHROPIC_COUNTS) this.known[key] = usage[key] ?? this.known[key];
    // Compaction and other passes of the server's are listed only among the iterations.
    if (Array.isArray(usage.iterations)) this.passes = anthropicTotals(usage.iterations.filter(isObject));
    if (!isCount(this.known.input_tokens)) return undefined;
    const { input, output } = anthropicTotals([this.known]);
    const isFinal = message.type !== "message_start";
    return { input: Math.max(input, this.passes.input), output: Math.max(output, this.passes.output), isFinal };
  }
}

function anthropicTotals(reports: JsonObject[]): Pick<Usage, "input" | "output"> {
  const total = (keys: string[]): number => sum(reports.flatMap((report) => keys.map((key) => report[key])));
  return { input: total(ANTHROPIC_INPUTS), output: total(["output_tokens"]) };
}

function geminiUsage({ usageMetadata: usage, candidates }: JsonObject): Usage | undefined {
  if (!isObject(usage) || !isCount(usage.promptTokenCount)) return undefined;
  const isWriting = Array.isArray(candidates) && !candidates.every((item) => isObject(item) && item.finishReason);
  return usageOf(
    sum([usage.promptTokenCount, usage.toolUsePromptTokenCount]),
    sum([usage.candidatesTokenCount, usage.thoughtsTokenCount]),
    usage.totalTokenCount,
    !isWriting,
  );
}

/** What the total has beyond its known parts counts as output. */
function usageOf(input: unknown, output: unknown, total: unknown, isFinal: boolean): Usage | undefined {
  return isCount(input) ? { input, output: Math.max(sum([output]), sum([total]) - input), isFinal } : undefined;
}

function sum(values: unknown[]): number {
  return values.filter(isCount).reduce((total, value) => total + value, 0);
}

function isCount(value: unknown): value is number {
  return typeof value === "number" && Number.isSafeInteger(value) && value >= 0;
}
