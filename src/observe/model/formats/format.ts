import type { DecodedApi } from "../../../core/intent.ts";
import type { JsonObject } from "../../../core/json.ts";
import { Undecodable } from "../limits.ts";
import { parseBounded } from "../values.ts";

const MOST_CALLS = 1024;
/** Each try parses all of a call's pieces, and a server can ask for one with every message. */
const MOST_TRIES = 8;

/** One API's way to spell a conversation. */
export interface Format {
  api: DecodedApi;
  readRequest(body: JsonObject): Asked;
  /** Takes a message of a stream, or a whole answer. Returns false if it is not of this API. */
  readMessage(message: JsonObject, answer: Answer): boolean;
}

export interface Asked {
  /** What the user has said since the model last spoke. */
  prompt: string;
  results: GivenResult[];
}

export interface GivenResult {
  id: string;
  /** Where a call may have had no id: the call, as the history repeats it. */
  to?: { tool: string; input: JsonObject };
  /** Where it stands in the history. */
  place: number;
  text: string;
  /** From fields of the API, and not from the text. */
  isError?: boolean;
  exitCode?: number;
}

export interface AskedCall {
  /** Empty if the model gave none. */
  id: string;
  tool: string;
  /** A text for a tool that takes free text, and for arguments that are not JSON. */
  input: JsonObject | string;
  /** When the last piece of it arrived. */
  at: number;
}

interface OpenCall extends AskedCall {
  pieces: string;
  /** How often its pieces were found incomplete. */
  tries: number;
}

/** What the model has said so far in one answer. */
export class Answer {
  /** When the message that is being read arrived. */
  now = 0;
  model = "";
  text = "";
  isFinished = false;
  hasFailed = false;
  private readonly open = new Map<unknown, OpenCall>();
  private readonly closedIds: string[] = [];
  private readonly whole: AskedCall[] = [];

  /** Keeps texts apart that are not one sentence. */
  beginText(text: string = ""): void {
    this.text += this.text === "" ? text : `\n\n${text}`;
  }

  /** `slot` is how later messages refer to the call. What is empty here leaves what is known. */
  extendCall(slot: unknown, { id, tool, input, pieces }: Partial<Omit<OpenCall, "at" | "tries">>): void {
    const call = this.open.get(slot) ?? { id: "", tool: "", input: {}, pieces: "", at: this.now, tries: 0 };
    this.open.set(slot, call);
    if (this.open.size + this.closedIds.length > MOST_CALLS) throw new Undecodable("has too many tool calls");
    call.id ||= id ?? "";
    call.tool ||= tool ?? "";
    call.input = input ?? call.input;
    if (pieces) Object.assign(call, { pieces: call.pieces + pieces, at: this.now });
  }

  isOpen(slot: unknown): boolean {
    return this.open.has(slot);
  }

  hasClosed(id: string): boolean {
    return this.closedIds.includes(id);
  }

  /** `input` replaces the pieces, where the API repeats all of them at the end. */
  closeCall(slot: unknown, input?: JsonObject | string): void {
    const call = this.open.get(slot);
    if (!call) return;
    this.open.delete(slot);
    this.closedIds.push(call.id);
    const { id, tool, pieces, at } = call;
    this.whole.push({ id, tool, at, input: input ?? (pieces ? argumentsOf(pieces) : call.input) });
  }

  closeCalls(): void {
    for (const slot of this.open.keys()) this.closeCall(slot);
  }

  addCall(id: string, tool: string, input: JsonObject | string): void {
    const slot = Symbol();
    this.extendCall(slot, { id, tool });
    this.closeCall(slot, input);
  }

  /** In a stream that broke off, the agent can still act on a call whose arguments are complete. */
  closeCompleteCalls(): void {
    for (const [slot, call] of this.open)
      if (call.tries++ < MOST_TRIES && parseBounded(call.pieces)) this.closeCall(slot);
  }

  takeCalls(): AskedCall[] {
    return this.whole.splice(0);
  }
}

export function argumentsOf(json: string): JsonObject | string {
  return json.trim() === "" ? {} : (parseBounded(json) ?? json);
}
