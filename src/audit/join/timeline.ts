import type { RecordedEvent } from "../../core/event.ts";

const MOST_HELD_BYTES = 8 << 20;
const BYTES_OF_AN_EVENT = 300;
/** How far a sensor's clock may be from the host's. */
const SLACK_MS = { container: 3, vm: 100 };
/** A loss is counted some time after it began. */
const LOSS_DELAY_MS = 2000;

interface Held {
  event: RecordedEvent;
  at: number;
  bytes: number;
}

/** Puts events in the order in which they happened. Sensors report in batches, so the record's order is another. */
export class Timeline {
  private readonly release: (event: RecordedEvent) => void;
  private readonly held: Held[] = [];
  private bytes = 0;
  private slack = SLACK_MS.container;

  constructor(release: (event: RecordedEvent) => void) {
    this.release = release;
  }

  add(event: RecordedEvent): void {
    if (event.type === "run.start" && (event.enforced?.isolation === "vm" || event.enforced?.pod))
      this.slack = SLACK_MS.vm;
    const bytes = sizeOf(event);
    this.held.push({ event, at: this.timeOf(event), bytes });
    this.bytes += bytes;
    if (this.bytes > MOST_HELD_BYTES) this.releaseWhile(() => this.bytes > MOST_HELD_BYTES / 2);
  }

  /** Releases what happened until `time`. */
  advance(time: number): void {
    this.releaseWhile(({ at }) => at <= time);
  }

  private releaseWhile(isDue: (held: Held) => boolean): void {
    this.held.sort((a, b) => a.at - b.at || a.event.seq - b.event.seq);
    let count = 0;
    for (const held of this.held) {
      if (!isDue(held)) break;
      count++;
      this.bytes -= held.bytes;
      this.release(held.event);
    }
    this.held.splice(0, count);
  }

  /** The host's events are moved by the slack, each to the side of the effects on which it must lie. */
  private timeOf(event: RecordedEvent): number {
    if (event.type === "run.start" || event.type === "workspace.hide") return 0;
    const recorded = Date.parse(event.time) || 0;
    if (event.type === "sensor.lost") return recorded - LOSS_DELAY_MS;
    // What a model says is about the time before it was asked.
    const stated = event.type === "model.call" ? event.startedAt : "at" in event ? event.at : undefined;
    // A guest that dates an event in the future must not put off its analysis.
    const at = typeof stated === "number" ? Math.min(stated, recorded + this.slack) : recorded;
    if ("sensor" in event) return at;
    return event.type === "tool.call" && !("via" in event) ? at - this.slack : at + this.slack;
  }
}

function sizeOf(event: RecordedEvent): number {
  if (!("sensor" in event)) return JSON.stringify(event).length;
  if (event.type === "process.exec") return event.argv.reduce((sum, word) => sum + word.length + 16, BYTES_OF_AN_EVENT);
  return BYTES_OF_AN_EVENT + ("path" in event && typeof event.path === "string" ? event.path.length : 0);
}
