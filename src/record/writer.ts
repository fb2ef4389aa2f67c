import { CordonError, errorMessage } from "../core/errors.ts";
import type { Emit, EventBody } from "../core/event.ts";
import type { HostContext } from "../core/host-context.ts";
import { Turns } from "../core/turns.ts";
import { hostSigner } from "./keys.ts";
import { EMPTY_HEAD, encodeLine, type Head, hashLine, type Signer, spellLine } from "./line.ts";
import { tryLock } from "./lock.ts";
import { FileSink, type RecordSink } from "./sink.ts";

export { publicKey } from "./keys.ts";
export type { Head, Signer } from "./line.ts";
export type { RecordSink } from "./sink.ts";

/** The longest that an event stays unsigned and off the disk. */
export const SEAL_DELAY_MS = 5000;
const NEWLINE = Buffer.from("\n");
const MOST_IN_ONE_WRITE = 256;

/** An event that waits for its turn. */
interface Entry {
  event: EventBody;
  time: string;
  resolve(): void;
  reject(error: unknown): void;
}

/** Chains events by hash. It signs the first line, every line from `run.end` on, and a seal now and then. */
export class RecordWriter {
  private readonly sink: RecordSink;
  private readonly signer: Signer;
  private head: Head;
  private isHeadSigned = true;
  private signsEveryLine: boolean;
  private readonly writes = new Turns();
  /** The last group in `writes`, while it can still take more. */
  private group: Entry[] | undefined;
  private readonly seals = new Turns();
  private timer: NodeJS.Timeout | undefined;
  private closing: Promise<string> | undefined;

  /** `start`: the head of a record, to continue it. Unless its run goes on, every line is then signed. */
  constructor(sink: RecordSink, signer: Signer, start?: Head, goesOn: boolean = false) {
    this.sink = sink;
    this.signer = signer;
    this.head = start ?? EMPTY_HEAD;
    this.signsEveryLine = start !== undefined && !goesOn;
  }

  readonly emit: Emit = (event) => {
    if (this.closing) return Promise.reject(new CordonError("The record is closed."));
    // A seal that fails is tried again after the next event, and at the close.
    this.timer ??= setTimeout(() => this.seal().catch(() => {}), SEAL_DELAY_MS).unref();
    return new Promise((resolve, reject) => this.openGroup().push({ event, time: now(), resolve, reject }));
  };

  /** Signs what has been emitted, and waits for the disk. Resolves to the head's hash. */
  seal(): Promise<string> {
    return this.closing ?? this.signHead(true);
  }

  /**
   * Signs what has been emitted, and resolves to the head's hash. It does not wait for the disk, which can take
   * longer than all the rest of a short run: call `seal` first for that.
   */
  close(): Promise<string> {
    this.closing ??= this.signHead(false).finally(() => this.sink.close());
    return this.closing;
  }

  private signHead(waitsForDisk: boolean): Promise<string> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.group = undefined;
    const signed = this.writes.take(async () => {
      if (!this.isHeadSigned) await this.write({ type: "record.seal" }, now(), true);
      return this.head;
    });
    return this.seals.take(async () => {
      const head = await signed;
      try {
        if (waitsForDisk) await this.sink.sync();
        await this.sink.markHead(head);
      } catch (error) {
        throwWriteError(error);
      }
      return head.hash;
    });
  }

  private openGroup(): Entry[] {
    if (this.group && this.group.length < MOST_IN_ONE_WRITE) return this.group;
    const group: Entry[] = [];
    this.group = group;
    void this.writes.take(() => this.writeGroup(group));
    return group;
  }

  /** Events that were emitted together share one write. If that fails, each gets a try of its own. */
  private async writeGroup(group: Entry[]): Promise<void> {
    if (this.group === group) this.group = undefined;
    const needsSignature =
      this.signsEveryLine || this.head.seq === 0 || group.some(({ event }) => isAlwaysSigned(event));
    if (!needsSignature && (await this.tryWriteUnsigned(group))) {
      for (const { resolve } of group) resolve();
      return;
    }
    for (const { event, time, resolve, reject } of group) {
      this.signsEveryLine ||= event.type === "run.end";
      await this.write(event, time, this.signsEveryLine || this.head.seq === 0 || isAlwaysSigned(event)).then(
        resolve,
        reject,
      );
    }
  }

  private async tryWriteUnsigned(group: Entry[]): Promise<boolean> {
    let [head, text] = [this.head, ""];
    try {
      for (const { event, time } of group) {
        const line = spellLine(head, time, event);
        head = { seq: head.seq + 1, hash: hashLine(line) };
        text += `${line}\n`;
      }
      await this.sink.append(Buffer.from(text));
    } catch {
      return false;
    }
    this.head = head;
    this.isHeadSigned = false;
    return true;
  }

  private async write(event: EventBody, time: string, isSigned: boolean): Promise<void> {
    const line = await encodeLine(this.head, time, event, isSigned ? this.signer : undefined);
    try {
      await this.sink.append(Buffer.concat([line, NEWLINE]));
    } catch (error) {
      throwWriteError(error);
    }
    this.head = { seq: this.head.seq + 1, hash: hashLine(line) };
    this.isHeadSigned = isSigned;
  }
}

function isAlwaysSigned({ type }: EventBody): boolean {
  return type === "run.end" || type === "run.resume" || type === "record.recover";
}

let clock = { ms: Number.NaN, text: "" };

/** Spelling a date costs as much as hashing a line, and in a flood many events share a millisecond. */
function now(): string {
  const ms = Date.now();
  if (ms !== clock.ms) clock = { ms, text: new Date(ms).toISOString() };
  return clock.text;
}

function throwWriteError(cause: unknown): never {
  throw new CordonError(`Cannot write the record: ${errorMessage(cause)}`, {
    remedy: "Check that the disk that holds CORDON_HOME has free space.",
    cause,
  });
}

/** Gives a record another sink, which passes its lines on to the file. That has `size` bytes so far. */
export type SinkFor = (file: RecordSink, size: number) => RecordSink;

const FILE_ALONE: SinkFor = (file) => file;

/** Starts a run's record. An unusable key is an error now, before the command runs. */
export function openRecord(runFolder: string, host: HostContext, through: SinkFor = FILE_ALONE): RecordWriter {
  const signer = hostSigner(host);
  let unlock: (() => void) | undefined;
  try {
    unlock = tryLock(runFolder);
    if (!unlock) throw new Error("another process is writing it");
    return new RecordWriter(through(new FileSink(runFolder, unlock), 0), signer);
  } catch (error) {
    unlock?.();
    throwWriteError(error);
  }
}

/** Goes on with the record of a run whose supervisor is gone. Refuses a damaged record. */
export async function continueRecord(
  runFolder: string,
  host: HostContext,
  through: SinkFor = FILE_ALONE,
): Promise<RecordWriter> {
  const { sink, signer, head, size, recovery } = await (await import("./reopen.ts")).reopenRecord(runFolder, host);
  const writer = new RecordWriter(through(sink, size), signer, head, true);
  if (recovery) await writer.emit(recovery).catch((error: unknown) => writer.close().then(() => Promise.reject(error)));
  return writer;
}

/** Adds a signed event to the record of a run that has ended or crashed. Refuses a damaged record. */
export async function appendToRecord(runFolder: string, host: HostContext, event: EventBody): Promise<void> {
  const { reopenRecord } = await import("./reopen.ts");
  const { sink, signer, head, recovery } = await reopenRecord(runFolder, host);
  const writer = new RecordWriter(sink, signer, head);
  try {
    if (recovery) await writer.emit(recovery);
    await writer.emit(event);
    await writer.seal();
  } finally {
    await writer.close();
  }
}
