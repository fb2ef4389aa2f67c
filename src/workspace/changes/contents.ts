import { createHash } from "node:crypto";
import { changesPath } from "../stored.ts";
import { type Change, DATA_FILE, type Extent, type FileVersion } from "./change-set.ts";
import { DataFile } from "./data-file.ts";

/** The run's data file, holding each content once. Only the holder of the run's lock may add to it. */
export class Contents extends DataFile {
  private readonly known: Map<string, Extent> = new Map();

  constructor(runFolder: string, changes: readonly Change[]) {
    super(changesPath(runFolder, DATA_FILE));
    for (const version of changes.flatMap(({ before, after }) => [before, after])) {
      if (version?.kind === "file") this.known.set(version.hash, version);
    }
  }

  async add(chunks: AsyncIterable<Buffer> | Iterable<Buffer>, mode: number): Promise<FileVersion> {
    const offset = this.end;
    const digest = createHash("sha256");
    // Most files are one chunk. Holding the last one back saves writing those that are known already.
    let held: Buffer | undefined;
    for await (const chunk of chunks) {
      if (held) this.append(held);
      digest.update(chunk);
      held = Buffer.from(chunk);
    }
    const hash = digest.digest("base64url");
    let extent = this.known.get(hash);
    if (!extent) {
      if (held) this.append(held);
      extent = { offset, size: this.end - offset };
      this.known.set(hash, extent);
    } else if (this.end > offset) {
      this.truncate(offset);
    }
    return { kind: "file", mode, hash, offset: extent.offset, size: extent.size };
  }
}
