import type { Attributes, Span } from "../../audit/trace/span.ts";
import { Tracer } from "../../audit/trace/tracer.ts";
import { CordonError, errorMessage } from "../../core/errors.ts";
import { decodeLine, hashLine } from "../../record/line.ts";
import { readLineGroups } from "../../record/reader.ts";
import type { Encoding, Reply, Trace } from "./encoding.ts";

const MOST_SPANS_IN_A_BATCH = 512;
const MOST_BYTES_IN_A_BATCH = 1 << 20;
/** How long the events of a live run are held, since a sensor's come late. */
const SETTLING_MS = 2000;
const FOLLOW_FLUSH_MS = 1000;

/** A receiver or a file. */
export interface Destination {
  encoding: Encoding;
  name: string;
  send(request: Buffer): Promise<Reply>;
  close(): Promise<void>;
}

export interface ExportOptions {
  resource: Attributes;
  withContent: boolean;
  follow: boolean;
  isLive(): boolean;
}

export interface ExportResult extends Reply {
  traceId?: string;
  spans: number;
  /** False for a run that is still going. Its open spans, its own among them, are left for a later export. */
  isWhole: boolean;
}

/** Sends a record as one trace. It reads no further while a batch is on its way, so memory stays flat. */
export async function exportRecord(file: string, to: Destination, options: ExportOptions): Promise<ExportResult> {
  const ended: Span[] = [];
  const tracer = new Tracer((span) => ended.push(span), options.withContent);
  let batches: Batches | undefined;
  let isLive = false;
  const isGrowing = (): boolean => {
    isLive = options.isLive();
    return isLive && options.follow;
  };
  for await (const lines of readLineGroups(file, isGrowing)) {
    for (const { bytes, number, isTorn } of lines) {
      if (isTorn) continue;
      const event = decodeLine(bytes);
      if (!event)
        throw new CordonError(`Line ${number} of the record is not an event.`, { remedy: "See: cordon verify" });
      // The first line is signed and names its run, so no two runs share its hash.
      batches ??= new Batches({ id: hashLine(bytes).slice(0, 32), resource: options.resource }, to);
      trustingFields(() => tracer.add(event));
    }
    const isIdle = lines.length === 0;
    if (isIdle) trustingFields(() => tracer.advance(Date.now() - SETTLING_MS));
    await batches?.add(ended.splice(0));
    if (isIdle) await batches?.flushIfDue();
  }
  trustingFields(() => (isLive ? tracer.advance(Date.now() - SETTLING_MS) : tracer.finish()));
  await batches?.add(ended);
  await batches?.flush();
  return { spans: 0, rejected: 0, ...batches?.totals, isWhole: !isLive };
}

/** An edited record can hold anything under a known type, and past its last signature `verify` cannot tell. */
function trustingFields<T>(step: () => T): T {
  try {
    return step();
  } catch (cause) {
    throw new CordonError(`The record holds a malformed event, so the export ends here: ${errorMessage(cause)}`, {
      remedy: "Read the events with: cordon log",
      cause,
    });
  }
}

class Batches {
  readonly totals: Omit<ExportResult, "isWhole">;
  private readonly trace: Trace;
  private readonly to: Destination;
  private held: Buffer[] = [];
  private bytes = 0;
  private sentAt = 0;

  constructor(trace: Trace, to: Destination) {
    this.trace = trace;
    this.to = to;
    this.totals = { traceId: trace.id, spans: 0, rejected: 0 };
  }

  async add(spans: Span[]): Promise<void> {
    for (const span of spans) {
      const spelled = trustingFields(() => this.to.encoding.span(this.trace, span));
      if (this.held.length === MOST_SPANS_IN_A_BATCH || this.bytes + spelled.length > MOST_BYTES_IN_A_BATCH)
        await this.flush();
      this.held.push(spelled);
      this.bytes += spelled.length;
    }
  }

  async flushIfDue(): Promise<void> {
    if (Date.now() - this.sentAt >= FOLLOW_FLUSH_MS) await this.flush();
  }

  async flush(): Promise<void> {
    if (this.held.length === 0) return;
    const { rejected, message } = await this.to.send(this.to.encoding.request(this.trace, this.held));
    this.totals.spans += this.held.length;
    this.totals.rejected += rejected;
    this.totals.message = message || this.totals.message;
    [this.held, this.bytes, this.sentAt] = [[], 0, Date.now()];
  }
}
