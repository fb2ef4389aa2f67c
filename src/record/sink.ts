import { closeSync, fdatasync, ftruncateSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { writeHead } from "./head-file.ts";
import { EMPTY_HEAD, type Head, RECORD_FILE } from "./line.ts";

/** Where a record's lines go. */
export interface RecordSink {
  /** Stores all of the bytes, or fails and stores none. Calls do not overlap. */
  append(bytes: Buffer): void | Promise<void>;
  /** Makes what was appended so far survive a loss of power. Appends go on meanwhile. */
  sync(): Promise<void>;
  /** Notes how far the signed record reaches. */
  markHead(head: Head): void | Promise<void>;
  close(): void | Promise<void>;
}

/** A run folder's `events.jsonl`. */
export class FileSink implements RecordSink {
  private readonly folder: string;
  private readonly fd: number;
  private readonly unlock: () => void;
  /** Where the last whole line ends. */
  private size: number;
  private hasPartialLine: boolean;

  /** Makes a new record, or with `size`, continues one from that offset. */
  constructor(runFolder: string, unlock: () => void, size?: number) {
    this.folder = runFolder;
    this.unlock = unlock;
    this.size = size ?? 0;
    this.hasPartialLine = size !== undefined;
    if (size === undefined) writeHead(runFolder, EMPTY_HEAD, "wx");
    this.fd = openSync(join(runFolder, RECORD_FILE), size === undefined ? "wx" : "r+", 0o600);
  }

  append(bytes: Buffer): void {
    this.cutPartialLine();
    try {
      for (let done = 0; done < bytes.length; ) {
        done += writeSync(this.fd, bytes, done, bytes.length - done, this.size + done);
      }
    } catch (error) {
      this.hasPartialLine = true;
      this.cutPartialLine();
      throw error;
    }
    this.size += bytes.length;
  }

  sync(): Promise<void> {
    return new Promise((resolve, reject) => fdatasync(this.fd, (error) => (error ? reject(error) : resolve())));
  }

  markHead(head: Head): void {
    writeHead(this.folder, head, "r+");
  }

  close(): void {
    try {
      closeSync(this.fd);
    } finally {
      this.unlock();
    }
  }

  private cutPartialLine(): void {
    if (this.hasPartialLine) ftruncateSync(this.fd, this.size);
    this.hasPartialLine = false;
  }
}
