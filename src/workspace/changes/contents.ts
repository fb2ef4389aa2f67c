import * as crypto from "node:crypto";
import { open } from "node:fs/promises";
import { changesPath } from "../stored.ts";
import { type Change, DATA_FILE, type Extent, type FileVersion } from "./change-set.ts";
import { DataFile } from "./data-file.ts";

const BYTES_BETWEEN_FLUSHES = 8 << 20;

/** The run's data file, holding each content once. Only the holder of the run's lock may add to it. */
export class Contents extends DataFile {
  private readonly known: Map<string, Extent> = new Map();
  private unflushed: number = 0;
  private isFlushing: boolean = false;

  constructor(runFolder: string, changes: readonly Change[]) {
    super(changesPath(runFolder, DATA_FILE), { gathers: true });
    for (const { before, after } of changes) {
      if (before?.kind === "file") this.known.set(before.hash, before);
      if (after?.kind === "file") this.known.set(after.hash, after);
    }
  }

  add(chunks: Iterable<Buffer>, mode: number): FileVersion {
    const offset = this.end;
    const [only] = Array.isArray(chunks) && chunks.length === 1 ? chunks : [];
    if (only) {
      const hash = hashOf(only);
      if (!this.known.has(hash)) this.append(only);
      return this.versionFrom(offset, hash, mode);
    }
    const digest = crypto.createHash("sha256");
    for (const chunk of chunks) {
      digest.update(chunk);
      this.append(chunk);
    }
    return this.versionFrom(offset, digest.digest("base64url"), mode);
  }

  async addStream(chunks: AsyncIterable<Buffer>, mode: number): Promise<FileVersion> {
    const offset = this.end;
    const digest = crypto.createHash("sha256");
    for await (const chunk of chunks) {
      digest.update(chunk);
      this.append(chunk);
    }
    return this.versionFrom(offset, digest.digest("base64url"), mode);
  }

  /** What was appended from `offset` on is taken back if the file has it already. */
  private versionFrom(offset: number, hash: string, mode: number): FileVersion {
    const known = this.known.get(hash);
    if (known) this.truncate(offset);
    const size = known?.size ?? this.end - offset;
    const version: FileVersion = { kind: "file", mode, hash, offset: known?.offset ?? offset, size };
    if (known) return version;
    this.known.set(hash, version);
    this.unflushed += size;
    if (this.unflushed >= BYTES_BETWEEN_FLUSHES && !this.isFlushing) void this.flushMeanwhile();
    return version;
  }

  /** Leaves `flush` little to wait for. On a descriptor of its own, so that `flush` still hears of a failure. */
  private async flushMeanwhile(): Promise<void> {
    [this.isFlushing, this.unflushed] = [true, 0];
    await open(this.path)
      .then((file) => file.datasync().finally(() => file.close()))
      .catch(() => {});
    this.isFlushing = false;
  }
}

/** The one call takes half the time for a small file, but came only with Node 20.12. */
function hashOf(bytes: Buffer): string {
  return crypto.hash?.("sha256", bytes, "base64url") ?? crypto.createHash("sha256").update(bytes).digest("base64url");
}
