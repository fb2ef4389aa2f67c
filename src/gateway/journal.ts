import type { Decision } from "../core/decision.ts";
import type { Emit, EventBody } from "../core/event.ts";
import { denial } from "./decide.ts";
import type { GatewayLimits } from "./limits.ts";

type ConnectEvent = Extract<EventBody, { type: "net.connect" }>;
export type RequestEvent = Extract<EventBody, { type: "http.request" }>;
type CloseEvent = Extract<EventBody, { type: "net.close" }>;

/** What a connection writes to. */
export type ConnectionJournal = Pick<Journal, "allowed" | "begun" | "undecoded" | "refused" | "ended">;

const FIRST_REPORT_MS = 1000;
const LONGEST_REPORT_MS = 600_000;

/** The gateway's way into the record, which keeps its growth bounded. No method rejects. */
export class Journal {
  private readonly emit: Emit;
  private readonly limits: GatewayLimits;
  /** Each kind has room of its own, so that a flood of one hides nothing of another. */
  private readonly allowedNames = new Map<string, Promise<boolean>>();
  private readonly refusedNames = new Map<string, Promise<boolean>>();
  private readonly refusals = { "net.connect": new Map<string, number>(), "http.request": new Map<string, number>() };
  private readonly counts = { connection: 0, request: 0 };
  private readonly lost = new Map<string, number>();
  private readonly writes = new Set<Promise<boolean>>();
  private reportDelay = FIRST_REPORT_MS;
  private reportTimer: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(emit: Emit, limits: GatewayLimits) {
    this.emit = emit;
    this.limits = limits;
  }

  /** The same journal, with an MCP server's name on each event. */
  about(server: string): ConnectionJournal {
    return {
      allowed: (event) => this.allowed({ ...event, server }),
      begun: (event) => this.begun({ ...event, server }),
      undecoded: (event) => this.undecoded({ ...event, server }),
      refused: (event) => this.refused({ ...event, server }),
      ended: (event) => this.ended({ ...event, server }),
    };
  }

  /** Records the first query for a name. False if the record failed. */
  async query(host: string, decision: Decision, server?: string): Promise<boolean> {
    const key = `${host} ${server ?? ""}`;
    const seen = decision.effect === "allow" ? this.allowedNames : this.refusedNames;
    if (!seen.has(key)) {
      if (seen.size >= this.limits.distinctEvents) {
        this.countLost("net.dns");
        return true;
      }
      seen.set(key, this.write({ type: "net.dns", host, decision, ...(server && { server }) }));
    }
    if (await seen.get(key)) return true;
    seen.delete(key);
    return false;
  }

  /** Records an allowed connection, or returns the denial that follows from being unable to. */
  allowed(event: ConnectEvent): Promise<Decision | undefined> {
    return this.admit(event, "connection", this.limits.recordedConnections);
  }

  /** The same for a request. */
  begun(event: Extract<EventBody, { type: "http.begin" }>): Promise<Decision | undefined> {
    return this.admit(event, "request", this.limits.recordedRequests);
  }

  async undecoded(event: Extract<EventBody, { type: "net.undecoded" }>): Promise<Decision | undefined> {
    return (await this.write(event)) ? undefined : unrecorded("connection");
  }

  async refused(event: ConnectEvent | RequestEvent): Promise<void> {
    const request = event.type === "http.request" ? `${event.method} ${event.path}` : "";
    const key = `${event.host}:${event.port} ${request} ${event.decision.rule} ${event.decision.reason}`;
    const refusals = this.refusals[event.type];
    const count = refusals.get(key) ?? 0;
    const isFull = count === 0 && refusals.size >= this.limits.distinctEvents;
    if (isFull || count >= this.limits.repeatedRefusals) return this.countLost(event.type);
    refusals.set(key, count + 1);
    await this.write(event);
  }

  async ended(event: CloseEvent | RequestEvent): Promise<void> {
    await this.write(event);
  }

  /** Counts are reported while the run lasts, in case it is killed, but ever more rarely. */
  countLost(source: string, count: number = 1): void {
    if (this.isClosed) return;
    this.lost.set(source, (this.lost.get(source) ?? 0) + count);
    this.reportTimer ??= setTimeout(() => this.reportLost(), this.reportDelay).unref();
  }

  async close(): Promise<void> {
    await Promise.all(this.writes);
    this.reportLost();
    this.isClosed = true;
    await Promise.all(this.writes);
  }

  private async admit(event: EventBody, kind: "connection" | "request", most: number): Promise<Decision | undefined> {
    if (this.counts[kind] >= most) {
      const reason = `This run has made ${most} ${kind}s, which is all that its record takes.`;
      return denial("gateway.limit", reason, "Go on in a new run: cordon run --continue");
    }
    this.counts[kind]++;
    return (await this.write(event)) ? undefined : unrecorded(kind);
  }

  private reportLost(): void {
    clearTimeout(this.reportTimer);
    this.reportTimer = undefined;
    this.reportDelay = Math.min(2 * this.reportDelay, LONGEST_REPORT_MS);
    const counts = [...this.lost];
    this.lost.clear();
    for (const [source, count] of counts) void this.write({ type: "sensor.lost", count, source });
  }

  private write(event: EventBody): Promise<boolean> {
    if (this.isClosed) return Promise.resolve(false);
    const write = this.tryEmit(event);
    void write.then(() => this.writes.delete(write));
    this.writes.add(write);
    return write;
  }

  private async tryEmit(event: EventBody): Promise<boolean> {
    try {
      await this.emit(event);
      return true;
    } catch {
      if (event.type === "sensor.lost") this.countLost(event.source, event.count);
      else this.countLost(event.type);
      return false;
    }
  }
}

function unrecorded(kind: string): Decision {
  return denial("gateway.record", `The ${kind} could not be recorded.`, "Free some space in $CORDON_HOME.");
}
