import { isWithin } from "../../core/files.ts";
import type { MaskEntry } from "../../core/tree.ts";
import {
  below,
  byPath,
  isCovered,
  onDisk,
  parentOf,
  readRegularFile,
  realPathIfPresent,
  statIfPresent,
} from "../paths.ts";

/** Gathers what lies over the host's files, by absolute path. */
export class Mask {
  private readonly hidden: Set<string> = new Set();
  private readonly standIns: Map<string, Buffer> = new Map();

  hide(path: string): void {
    this.hidden.add(path);
  }

  replace(path: string, content: Buffer): void {
    this.standIns.set(path, content);
  }

  /** Puts a stand-in over a file, or over what it links to, if `clean` changes its text. Says whether it did. */
  clean(path: string, clean: (text: string) => string): boolean {
    const text = readRegularFile(path, "latin1");
    const unreadable = text === undefined ? realPathIfPresent(path) : undefined;
    // Its owner could make it readable inside.
    if (unreadable && statIfPresent(onDisk(unreadable))?.isFile()) this.hide(unreadable);
    const cleaned = text && clean(text);
    if (cleaned === undefined || cleaned === text) return false;
    this.replace(realPathIfPresent(path) ?? path, Buffer.from(cleaned, "latin1"));
    return true;
  }

  /** The masked paths below a folder, relative to it. */
  pathsIn(root: string): string[] {
    return [...new Set([...this.hidden, ...this.standIns.keys()])]
      .filter((path) => path !== root && isWithin(path, root) && !isCovered(parentOf(path), this.hidden))
      .map((path) => below(path, root))
      .sort();
  }

  entriesFor(root: string): MaskEntry[] {
    const entries = new Map<string, MaskEntry>();
    const modeOf = (path: string): number => (statIfPresent(onDisk(root, path))?.mode ?? 0o700) & 0o7777;
    for (const path of this.pathsIn(root)) {
      const content = this.hidden.has(`${root}/${path}`) ? undefined : this.standIns.get(`${root}/${path}`);
      entries.set(path, content ? { kind: "file", path, mode: modeOf(path), content } : { kind: "hidden", path });
      for (let folder = parentOf(path); folder !== "" && !entries.has(folder); folder = parentOf(folder)) {
        entries.set(folder, { kind: "directory", path: folder, mode: modeOf(folder) });
      }
    }
    return [...entries.values()].sort(byPath);
  }
}
