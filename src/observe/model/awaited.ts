import { canonicalJson, type JsonObject } from "../../core/json.ts";
import { sha256 } from "../../core/sha256.ts";
import type { AskedCall, GivenResult } from "./formats/format.ts";
import type { CallTraits } from "./outcome.ts";

export interface AwaitedCall extends CallTraits {
  /** As the record has it. */
  id: string;
}

/** The calls of this run that have no result yet. Each request repeats the results of all earlier calls. */
export class AwaitedCalls {
  private readonly most: number;
  private readonly onForgotten: () => void;
  private readonly calls = new Map<string, AwaitedCall[]>();
  /** The results that a key last matched, since a key can come again while a request is tried again. */
  private readonly answered = new Map<string, string>();
  private count = 0;

  constructor(most: number, onForgotten: () => void) {
    this.most = most;
    this.onForgotten = onForgotten;
  }

  add({ id, tool, input }: AskedCall, call: AwaitedCall): void {
    const key = id ? keyOfId(id) : keyOfCall(tool, input);
    this.calls.set(key, [...(this.calls.get(key) ?? []), call]);
    this.count++;
    for (const oldest of this.calls.keys()) {
      if (this.count <= this.most) break;
      for (const _ of this.remove(oldest)) this.onForgotten();
    }
  }

  /** The results that are new, each with its call. */
  take(results: GivenResult[]): [AwaitedCall, GivenResult][] {
    if (this.count === 0) return [];
    const found = new Map<string, GivenResult[]>();
    for (const result of results) {
      const byId = keyOfId(result.id);
      const byCall = result.to && keyOfCall(result.to.tool, result.to.input);
      // Some servers give the same ids in each answer, so the latest result counts.
      if (this.calls.has(byId)) found.set(byId, [result]);
      else if (byCall && this.calls.has(byCall)) {
        if (!found.get(byCall)?.push(result)) found.set(byCall, [result]);
      }
    }
    return [...found].flatMap(([key, given]) => (this.isRepeat(key, given) ? [] : this.pair(key, given)));
  }

  /** From the end, since an earlier call with that key was in an answer that the agent dropped. */
  private pair(key: string, given: GivenResult[]): [AwaitedCall, GivenResult][] {
    const calls = this.remove(key);
    const latest = given.slice(-calls.length);
    return calls.slice(-latest.length).map((call, index) => [call, latest[index] as GivenResult]);
  }

  private isRepeat(key: string, given: GivenResult[]): boolean {
    const mark = sha256(given.map(({ id, place, text }) => `${id} ${place} ${text}`).join());
    if (this.answered.get(key) === mark) return true;
    this.answered.delete(key);
    this.answered.set(key, mark);
    if (this.answered.size > this.most) this.answered.delete(this.answered.keys().next().value as string);
    return false;
  }

  private remove(key: string): AwaitedCall[] {
    const calls = this.calls.get(key) ?? [];
    this.calls.delete(key);
    this.count -= calls.length;
    return calls;
  }
}

function keyOfId(id: string): string {
  return sha256(`id ${id}`);
}

function keyOfCall(tool: string, input: JsonObject | string): string {
  return sha256(`call ${canonicalJson([tool, input])}`);
}
