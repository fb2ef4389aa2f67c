import { closeSync, fdatasyncSync, fstatSync, ftruncateSync, openSync, readSync, writeFileSync } from "node:fs";
import { CordonError } from "../../core/errors.ts";
import type { Extent } from "./change-set.ts";

export const CHUNK_BYTES = 1 << 20;

/** Many files' contents, end to end in one file. It is opened on first use. */
export class DataFile {
  private readonly path: string;
  private descriptor: number | undefined;
  private length: number = 0;

  constructor(path: string) {
    this.path = path;
  }

  get end(): number {
    this.open();
    return this.length;
  }

  append(bytes: Buffer): void {
    writeFileSync(this.open(), bytes);
    this.length += bytes.length;
  }

  /** Takes back what was appended from `offset` on. */
  truncate(offset: number): void {
    ftruncateSync(this.open(), offset);
    this.length = offset;
  }

  read({ offset, size }: Extent): Buffer {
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
    if (this.descriptor !== undefined) fdatasyncSync(this.descriptor);
  }

  close(): void {
    if (this.descriptor !== undefined) closeSync(this.descriptor);
    this.descriptor = undefined;
  }

  private open(): number {
    if (this.descriptor === undefined) {
      this.descriptor = openSync(this.path, "a+", 0o600);
      this.length = fstatSync(this.descriptor).size;
    }
    return this.descriptor;
  }
}
