import { CordonError } from "../../core/errors.ts";
import { printable } from "../../core/text.ts";
import type { Content, TreeEntry } from "../../core/tree.ts";
import { isSafeRelativePath, nameOf, parentOf } from "../paths.ts";
import type { Carried, PutOff, Skipped } from "./change-set.ts";
import type { DataFile } from "./data-file.ts";

const MAX_ENTRIES = 1_000_000;
const MAX_PATH_CHARACTERS = 128 << 20;
const MAX_FILE_BYTES = 4 * 2 ** 30;
const MAX_SKIPPED = 1000;

export type SoundEntry = Exclude<TreeEntry, { kind: "unsupported" }>;

/** Checks what a sandbox exports, and keeps the parts that only a continuing run needs. */
export class Intake {
  readonly carried: Carried[] = [];
  readonly putOff: PutOff[] = [];
  private readonly reasons: Map<string, string> = new Map();
  private readonly data: DataFile;
  private entries: number = 0;
  private characters: number = 0;

  constructor(data: DataFile) {
    this.data = data;
  }

  get skipped(): Skipped[] {
    return [...this.reasons].map(([path, reason]) => ({ path, reason }));
  }

  leaveOut(path: string, reason: string): void {
    if (this.reasons.size < MAX_SKIPPED) this.reasons.set(path.slice(0, 4096), reason.slice(0, 200));
  }

  /** For one tree: passes each entry that belongs in a proper tree, and tells `refuse` of the others. */
  checker(tree: string, refuse: (path: string, reason: string) => void): (entry: TreeEntry) => SoundEntry | undefined {
    const isFolder = new Map([["", true]]);
    return (entry) => {
      this.count(entry);
      const fault = faultOf(entry, isFolder);
      if (fault !== undefined || entry.kind === "unsupported") return void refuse(entry.path, fault ?? "");
      isFolder.set(entry.path, entry.kind === "directory");
      if (entry.kind === "directory" && entry.isPutOff) this.putOff.push({ tree, path: entry.path });
      if (entry.kind === "directory") return { ...entry, mode: entry.mode & 0o777 };
      if (entry.kind !== "file") return entry;
      const { kind, path, mode, size, mtimeMs } = entry;
      return { kind, path, mode: mode & 0o777, size, mtimeMs, content: exactly(path, size, entry.content) };
    };
  }

  /** For a tree of which nothing comes home. */
  async carryAll(tree: string, entries: AsyncIterable<TreeEntry>): Promise<void> {
    const check = this.checker(tree, () => {});
    for await (const given of entries) {
      const entry = check(given);
      if (entry) await this.carry(tree, entry);
    }
  }

  async carry(tree: string, entry: SoundEntry): Promise<void> {
    if (entry.kind === "directory" && entry.isPutOff) return;
    if (entry.kind !== "file") {
      this.carried.push({ ...entry, tree });
      return;
    }
    const { kind, path, mode, size, mtimeMs, content } = entry;
    const offset = this.data.end;
    for await (const chunk of content) this.data.append(chunk);
    this.carried.push({ kind, path, mode, size, mtimeMs, tree, offset });
  }

  private count(entry: TreeEntry): void {
    this.characters += entry.path.length + (entry.kind === "symlink" ? entry.target.length : 0);
    if (++this.entries <= MAX_ENTRIES && this.characters <= MAX_PATH_CHARACTERS) return;
    throw new CordonError("The sandbox wrote more paths than a change set can hold.", {
      remedy: "Have the command remove its build output and caches before it ends.",
    });
  }
}

function faultOf(entry: TreeEntry, isFolder: Map<string, boolean>): string | undefined {
  if (!isSafeRelativePath(entry.path) || nameOf(entry.path).length > 255) return "it is not a valid path";
  if (isFolder.has(entry.path)) return "it was listed twice";
  if (!isFolder.get(parentOf(entry.path))) return "it does not lie in a folder";
  if (entry.kind === "unsupported") return entry.reason;
  if (entry.kind === "symlink" && !/^[^\0]{1,4095}$/.test(entry.target)) return "its target is not valid";
  if (entry.kind === "file" && !(entry.size >= 0 && entry.size <= MAX_FILE_BYTES)) return "it is larger than 4 GiB";
  return undefined;
}

function exactly(path: string, size: number, content: Content): Content {
  if (!Array.isArray(content)) return streamedExactly(path, size, content);
  if (content.reduce((length, chunk) => length + chunk.length, 0) !== size) throw wrongLength(path);
  return content;
}

async function* streamedExactly(path: string, size: number, content: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let length = 0;
  for await (const chunk of content) {
    length += chunk.length;
    if (length > size) break;
    yield chunk;
  }
  if (length !== size) throw wrongLength(path);
}

function wrongLength(path: string): CordonError {
  return new CordonError(`The sandbox's export is damaged: ${printable(path)} has the wrong length.`);
}
