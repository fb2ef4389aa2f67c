import { closeSync, fdatasyncSync, fstatSync, ftruncateSync, openSync, readSync, writeSync } from "node:fs";
import { CordonError } from "../../core/errors.ts";
import type { Extent } from "./change-set.ts";

export const CHUNK_BYTES = 1 << 20;
const GATHERED_BYTES = 256 << 10;
const LARGEST_GATHERED = 32 << 10;

/** Many files' contents, end to end in one file. It is opened on first use. */
export class DataFile {
  protected readonly path: string;
  private readonly gathers: boolean;
  private descriptor: number | undefined;
  private written: number = 0;
  private gathering: Buffer | undefined;
  private gathered: number = 0;

  /** With `gathers`, small appends are written together, so flush or close it before anything points into it. */
  constructor(path: string, { gathers = false } = {}) {
    this.path = path;
    this.gathers = gathers;
  }

  get end(): number {
    this.open();
    return this.written + this.gathered;
  }

  append(bytes: Buffer): void {
    this.open();
    const isSmall = this.gathers && bytes.length <= LARGEST_GATHERED;
    if (!isSmall || this.gathered + bytes.length > GATHERED_BYTES) this.writeGathered();
    if (isSmall) {
      this.gathering ??= Buffer.allocUnsafeSlow(GATHERED_BYTES);
      this.gathering.set(bytes, this.gathered);
      this.gathered += bytes.length;
    } else {
      this.write(bytes, bytes.length);
    }
  }

  /** Takes back what was appended from `offset` on. */
  truncate(offset: number): void {
    const descriptor = this.open();
    if (offset < this.written) {
      ftruncateSync(descriptor, offset);
      this.written = offset;
    }
    this.gathered = offset - this.written;
  }

  read({ offset, size }: Extent): Buffer {
    if (offset + size > this.written) this.writeGathered();
    const bytes = Buffer.allocUnsafe(size);
    if (size === 0 || readSync(this.open(), bytes, 0, size, offset) === size) return bytes;
    throw new CordonError(`${this.path} is cut short.`, { remedy: "Restore it from a backup, or remove the run." });
  }

  *chunks({ offset, size }: Extent): Generator<Buffer> {
    for (let done = 0; done < size; done += CHUNK_BYTES) {
      yield this.read({ offset: offset + done, size: Math.min(CHUNK_BYTES, size - done) });
    }
  }

  flush(): void {
    this.writeGathered();
    if (this.descriptor !== undefined) fdatasyncSync(this.descriptor);
  }

  close(): void {
    try {
      this.writeGathered();
    } finally {
      this.abandon();
    }
  }

  /** Closes it without writing what is gathered, which could fail and hide an earlier error. */
  abandon(): void {
    if (this.descriptor !== undefined) closeSync(this.descriptor);
    this.descriptor = undefined;
    this.gathered = 0;
  }

  private writeGathered(): void {
    const size = this.gathered;
    this.gathered = 0;
    if (this.gathering) this.write(this.gathering, size);
  }

  private write(bytes: Buffer, size: number): void {
    for (let done = 0; done < size; ) {
      const count = writeSync(this.open(), bytes, done, size - done);
      done += count;
      this.written += count;
    }
  }

  private open(): number {
    if (this.descriptor === undefined) {
      this.descriptor = openSync(this.path, "a+", 0o600);
      this.written = fstatSync(this.descriptor).size;
    }
    return this.descriptor;
  }
}
