import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type HostContext, operatorOf } from "../../core/host-context.ts";
import { withLock } from "../../core/lock.ts";
import { sha256 } from "../../core/sha256.ts";

const FORMAT = 1;
const MANIFEST = "manifest.json";

interface Manifest<Facts> {
  version: number;
  marks: Record<string, string>;
  facts: Facts;
}

/** What shows that a file is as it was made. */
export type Mark = (path: string) => string;

export const byContent: Mark = (path) => sha256(readFileSync(path));
/** For files too large to read at each start. Any write changes it. */
export const byStamp: Mark = (path) => {
  const { size, ino, ctimeMs } = statSync(path);
  return `${size} ${ino} ${ctimeMs}`;
};

export function vmCache(host: HostContext): string {
  return join(operatorOf(host).stateDir, "cache", "vm");
}

/** A folder of files that can be made again, with some facts about them. One of another format is made anew. */
export class CachedFolder<Facts> {
  readonly path: string;
  private readonly mark: Mark;

  constructor(path: string, mark: Mark) {
    this.path = path;
    this.mark = mark;
  }

  /** Without looking at the files. */
  facts(): Facts | undefined {
    return this.manifest()?.facts;
  }

  /** The facts, if every file is there and undamaged. */
  checked(): Facts | undefined {
    try {
      const { marks, facts } = this.manifest() as Manifest<Facts>;
      return Object.entries(marks).every(([name, mark]) => this.mark(join(this.path, name)) === mark)
        ? facts
        : undefined;
    } catch {
      return undefined;
    }
  }

  /** Has `make` fill a new folder, unless this one is sound. Of several processes, one does so while the rest wait. */
  async ensure(make: (draft: string) => Promise<Facts>): Promise<Facts> {
    const sound = this.checked();
    if (sound) return sound;
    mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
    return withLock(`${this.path}.lock`, async () => this.checked() ?? (await this.replace(make)));
  }

  remove(): void {
    rmSync(this.path, { recursive: true, force: true });
  }

  /** Marks this one as used, and removes all but the `kept` last used of the folders beside it. */
  outlast(kept: number): void {
    const now = new Date();
    utimesSync(this.path, now, now);
    const parent = dirname(this.path);
    const others = readdirSync(parent).flatMap((name) => (name.includes(".") ? [] : [join(parent, name)]));
    if (others.length <= kept) return;
    const usedAt = (path: string): number => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    for (const path of others.sort((a, b) => usedAt(b) - usedAt(a)).slice(kept))
      rmSync(path, { recursive: true, force: true });
  }

  private async replace(make: (draft: string) => Promise<Facts>): Promise<Facts> {
    const draft = `${this.path}.draft`;
    rmSync(draft, { recursive: true, force: true });
    mkdirSync(draft);
    try {
      const facts = await make(draft);
      const marks = Object.fromEntries(readdirSync(draft).map((name) => [name, this.mark(join(draft, name))]));
      writeFileSync(join(draft, MANIFEST), JSON.stringify({ version: FORMAT, marks, facts }));
      this.remove();
      renameSync(draft, this.path);
      return facts;
    } finally {
      rmSync(draft, { recursive: true, force: true });
    }
  }

  private manifest(): Manifest<Facts> | undefined {
    try {
      const manifest = JSON.parse(readFileSync(join(this.path, MANIFEST), "utf8")) as Manifest<Facts>;
      return manifest.version === FORMAT ? manifest : undefined;
    } catch {
      return undefined;
    }
  }
}
