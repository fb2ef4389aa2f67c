import {
  accessSync,
  constants,
  readFileSync,
  realpathSync,
  renameSync,
  statfsSync,
  statSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { errorCode } from "./errors.ts";

/** Of a program's settings. Claude Code keeps its key in a file of state, which grows with use. */
export const LARGEST_SETTINGS = 64 * 1024 * 1024;

/** A name for what is not finished, or is on its way out. More may follow it. After a kill, the next command removes it. */
export function draftOf(path: string): string {
  return `${path}.${process.pid}.draft`;
}

/** The pid in a draft's name. */
export function drafterOf(name: string): number | undefined {
  const pid = /\.(\d+)\.draft\w*$/.exec(name)?.[1];
  return pid === undefined ? undefined : Number(pid);
}

/** Replaces a private file so that a reader, or a crash of this process, finds the old content or the new. */
export function writeWhole(path: string, content: string | Buffer): void {
  const draft = draftOf(path);
  try {
    writeFileSync(draft, content, { mode: 0o600 });
    renameSync(draft, path);
  } catch (error) {
    removeIfPresent(draft);
    throw error;
  }
}

/** A file's text, or undefined if there is no such file. */
export function readTextIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (errorCode(error) === "ENOENT" || errorCode(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

/** Whether `path` is `folder` or lies below it. Both are absolute and normalised. */
export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder === "/" ? "/" : `${folder}/`);
}

/** Puts `home` in place of a leading `~`. Any other text, `~user` included, stays as it is. */
export function expandHome(text: string, home: string): string {
  return text === "~" || text.startsWith("~/") ? home + text.slice(1) : text;
}

/** Where a path leads, or the path itself if it leads nowhere. */
export function realOrSame(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}

/** Follows links. False too for what cannot be looked at. */
export function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** In bytes, on the disk that holds `path`. */
export function freeSpace(path: string): number {
  const { bavail, bsize } = statfsSync(path);
  return bavail * bsize;
}

export function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

export function removeIfPresent(path: string): void {
  try {
    unlinkSync(path);
  } catch (error) {
    if (errorCode(error) !== "ENOENT") throw error;
  }
}

/** File times move in ticks, so a second change within the same tick would leave no trace for a cache to see. */
export function hasSettled(ctimeMs: number, now: number = Date.now()): boolean {
  const tickMs = ctimeMs % 1000 === 0 ? 2000 : 20;
  return now - ctimeMs > tickMs;
}
