import { mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { writeWhole } from "../core/files.ts";
import { FORMAT } from "./stored.ts";

/** A value that is slow to work out. One that is missing, damaged or made for another key is worked out again. */
export class Cache<T> {
  /** The file is only ever replaced whole, so a hard link to it keeps the value of that moment. */
  readonly path: string;
  private readonly key: string;

  /** `subject` chooses the file, and `key` holds all else that the value depends on. */
  constructor(stateDir: string, kind: string, subject: string, key: unknown) {
    this.path = join(stateDir, "cache", `${kind}-${shortHash(subject)}.json`);
    this.key = JSON.stringify([FORMAT, subject, key]);
  }

  read(): T | undefined {
    try {
      const stored = JSON.parse(readFileSync(this.path, "utf8")) as { key: string; value: T };
      return stored.key === this.key ? stored.value : undefined;
    } catch {
      return undefined;
    }
  }

  write(value: T): void {
    try {
      mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
      writeWhole(this.path, JSON.stringify({ version: FORMAT, key: this.key, value }));
    } catch {
      // Without the cache the next start is only slower.
    }
  }
}

/** The value behind a link to a cache's file, if that was made for `subject`. */
export function readLinkedCache<T>(path: string, subject: string): T | undefined {
  try {
    const stored = JSON.parse(readFileSync(path, "utf8")) as { key: string; value: T };
    const [format, madeFor] = JSON.parse(stored.key) as unknown[];
    return format === FORMAT && madeFor === subject ? stored.value : undefined;
  } catch {
    return undefined;
  }
}

/** FNV-1a. A collision costs a cache miss, and node:crypto is too slow to load here. */
function shortHash(text: string): string {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return (hash >>> 0).toString(16);
}
