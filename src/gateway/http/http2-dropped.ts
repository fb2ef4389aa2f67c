import type { ServerHttp2Session } from "node:http2";
import type { Duplex } from "node:stream";

const MOST_AWAITED = 100;

/**
 * Node resets a stream with a malformed or oversized head, and tells nobody. But the session knows the last
 * stream that began, and heads come in order: one that was never handed over before a later one, or before
 * the end, was dropped. Of the streams that begin in one read, only the last can be seen.
 */
export class DroppedStreams {
  private readonly onDropped: () => void;
  private awaited: number[] = [];
  private newest = 0;

  constructor(onDropped: () => void) {
    this.onDropped = onDropped;
  }

  /** `wire` carries the session's bytes, in TLS or not. The session must be reading it already. */
  watch(session: ServerHttp2Session, wire: Duplex): void {
    const look = (): void => {
      const id = session.state.lastProcStreamID ?? 0;
      if (id <= this.newest) return;
      this.newest = id;
      if (this.awaited.length < MOST_AWAITED) this.awaited.push(id);
      else this.onDropped();
    };
    wire.on("data", look);
    // What had arrived before the session began does not pass the wire again.
    setImmediate(look);
  }

  arrived(id: number): void {
    this.newest = Math.max(this.newest, id);
    for (const earlier of this.awaited) if (earlier < id) this.onDropped();
    this.awaited = this.awaited.filter((later) => later > id);
  }

  ended(): void {
    this.arrived(Infinity);
  }
}
