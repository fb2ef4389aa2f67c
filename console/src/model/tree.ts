import { type Join, type Observer, placeOf } from "../../../src/audit/join/join.ts";
import type { Actor, Program, ToolCall } from "../../../src/audit/join/model.ts";
import type { RecordedEvent } from "../../../src/core/event.ts";
import { isKeyEvent, isNotable, isRefused } from "./kinds.ts";

/** An event, at its place under a tool call or a program. */
export interface Entry {
  event: RecordedEvent;
  parent?: Entry;
  children?: Entry[];
  depth: number;
  /** Set on the event that began it. */
  call?: ToolCall;
  program?: Program;
  /** Whether the story shows it, and how many of its children it shows. */
  isKey: boolean;
  keyChildren: number;
  /** Whether something below it was refused, asked about or found. */
  holdsNotable: boolean;
  /** Whether a finding cites it. */
  isEvidence: boolean;
  /** In lower case, for the filter. */
  words: string;
}

export function ancestorsOf(entry: Entry): Entry[] {
  const ancestors: Entry[] = [];
  for (let next = entry.parent; next; next = next.parent) ancestors.push(next);
  return ancestors;
}

/** Hangs each event under what caused it, as the join tells. */
export class EventTree implements Observer {
  readonly roots: Entry[] = [];
  /** The model's tool calls, by id. */
  readonly calls = new Map<string, Entry>();
  readonly asks = new Map<string, Entry>();
  private hasSensor = false;
  private readonly join: Join;
  private readonly entryOf: (seq: number) => Entry | undefined;
  /** Who last dialled each place. */
  private readonly diallers = new Map<string, Entry | undefined>();
  /** By pid. A process can be gone before the refusal of its next program is recorded. */
  private readonly ended = new Map<number, Entry | undefined>();
  private readonly refusedLookups = new Map<string, Entry[]>();
  /** The calls of an application's own tools that have not ended, by id. */
  private readonly guarded = new Map<string, Entry>();
  /** The join says who caused an event only after it has announced the event. */
  private pending: { entry: Entry; parent: Entry | undefined } | undefined;

  constructor(join: Join, entryOf: (seq: number) => Entry | undefined) {
    this.join = join;
    this.entryOf = entryOf;
  }

  event(event: RecordedEvent): void {
    this.settle();
    if (event.type === "run.start") this.hasSensor = (event.enforced?.sensor ?? "none") !== "none";
    const entry = this.entryOf(event.seq);
    if (entry) this.pending = { entry, parent: this.causeOf(event) };
  }

  called(call: ToolCall): void {
    if (!this.pending) return;
    this.pending.entry.call = call;
    this.calls.set(call.id, this.pending.entry);
  }

  answered(call: ToolCall): void {
    this.blame({ call });
  }

  started({ program, call }: Actor): void {
    if (this.pending) this.pending.entry.program = program;
    this.blame({ program: program?.parent, call });
    if (this.pending) this.pending.parent ??= this.onlyGuardedCall();
  }

  touched(actor: Actor): void {
    this.blame(actor);
  }

  connected(actor: Actor, event: { host: string; port: number }): void {
    this.blame(actor);
    this.diallers.set(placeOf(event), this.holderOf(actor));
  }

  /** Places the last event. Call it after the join has moved on. */
  settle(): void {
    if (this.pending) this.place(this.pending.entry, this.pending.parent);
    this.pending = undefined;
  }

  private place(entry: Entry, parent: Entry | undefined): void {
    const { event } = entry;
    this.remember(entry, parent);
    entry.parent = parent;
    entry.depth = parent ? parent.depth + 1 : 0;
    if (parent) parent.children ??= [];
    (parent?.children ?? this.roots).push(entry);
    if (isNotable(event) || entry.isEvidence) this.reveal(entry);
    else if (entry.program || isKeyEvent(event, this.join.setting, this.hasSensor)) this.makeKey(entry);
  }

  /** Puts it in the story, with the way to it open. */
  reveal(entry: Entry): void {
    this.makeKey(entry);
    for (const ancestor of ancestorsOf(entry)) ancestor.holdsNotable = true;
  }

  /** Keeps what later events are placed by. */
  private remember(entry: Entry, parent: Entry | undefined): void {
    const { event } = entry;
    if (event.type === "approval.request") this.asks.set(event.id, entry);
    else if (event.type === "process.exit") this.ended.set(event.pid, parent);
    else if (event.type === "process.connect") this.diallers.set(placeOf(event), parent);
    else if (event.type === "tool.result" && "via" in event) this.guarded.delete(event.id);
    else if (event.type === "tool.call" && "via" in event && event.via === "sdk" && !isRefused(event)) {
      this.guarded.set(event.id, entry);
    } else if (event.type === "net.dns" && isRefused(event)) {
      this.refusedLookups.set(event.host, [entry, ...(this.refusedLookups.get(event.host) ?? []).slice(0, 3)]);
    } else if (event.type === "net.connect" && isRefused(event)) {
      // The refused connection says the same, and names who asked.
      for (const lookup of this.refusedLookups.get(event.host) ?? []) lookup.isKey = false;
    }
  }

  /** Only time ties a command to the application's tool that started it. */
  private onlyGuardedCall(): Entry | undefined {
    return this.guarded.size === 1 ? this.guarded.values().next().value : undefined;
  }

  private onlyOpenCall(): ToolCall | undefined {
    const [call, other] = this.join.calls.unjoined();
    return other ? undefined : call;
  }

  private makeKey(entry: Entry): void {
    if (!entry.isKey && entry.parent) entry.parent.keyChildren++;
    entry.isKey = true;
  }

  private blame(actor: Actor): void {
    if (this.pending) this.pending.parent = this.holderOf(actor);
  }

  /** A file tool works in the agent's own process, which is older than its call. */
  private holderOf({ program, call }: Actor): Entry | undefined {
    const holder = program && this.entryOf(program.seq);
    const above = call && this.entryOf(call.seq);
    return above && (holder && ancestorsOf(holder).at(-1)) !== above ? above : holder;
  }

  private causeOf(event: RecordedEvent): Entry | undefined {
    if ("sensor" in event) {
      return this.holderOf(this.join.processes.actorOf(event.type === "process.fork" ? event.ppid : event.pid));
    }
    switch (event.type) {
      case "process.exec":
        return event.decision && (this.holderOf(this.join.processes.actorOf(event.pid)) ?? this.ended.get(event.pid));
      case "finding":
        return event.toolCall === undefined ? undefined : this.calls.get(event.toolCall);
      case "http.begin":
      case "http.request":
      case "net.close":
      case "net.undecoded":
        return this.diallers.get(placeOf(event));
      case "capability.use":
        return this.holderOf(this.join.userOf(event.capability));
      case "approval.request": {
        const { action } = event;
        if (action?.on === "capability") return this.holderOf(this.join.userOf(action.capability));
        return action?.on === "connect" || action?.on === "http" ? this.diallers.get(placeOf(action)) : undefined;
      }
      case "tool.call":
        // A judged call repeats the one that the model asked for.
        return "via" in event ? this.holderOf({ call: this.onlyOpenCall() }) : undefined;
      case "tool.result":
        return "via" in event ? this.guarded.get(event.id) : undefined;
      case "approval.answer":
        return this.asks.get(event.id)?.parent;
      default:
        return undefined;
    }
  }
}

/** The rows of the story. `wanted` is shown even if it is routine. */
export function storyRows(roots: Entry[], isOpen: (entry: Entry) => boolean, wanted?: Entry): Entry[] {
  const rows: Entry[] = [];
  const visit = (entries: Entry[]): void => {
    for (const entry of entries) {
      if (!entry.isKey && entry !== wanted) continue;
      rows.push(entry);
      if (entry.children && isOpen(entry)) visit(entry.children);
    }
  };
  visit(roots);
  return rows;
}
