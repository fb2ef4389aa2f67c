import { lstatSync, readdirSync, readFileSync, realpathSync, type Stats, statSync } from "node:fs";
import { errorCode } from "../core/errors.ts";
import { pathFromBytes, pathToBytes } from "../core/path-bytes.ts";

// Paths in this layer are relative to the project, with "" for the project itself.

const ESCAPED_BYTE = /[\udc80-\udcff]/u;
const ABSENT = new Set(["ENOENT", "ENOTDIR", "ELOOP", "ENAMETOOLONG"]);

export function joined(folder: string, name: string): string {
  return folder === "" || name === "" ? folder + name : `${folder}/${name}`;
}

export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function isAtOrBelow(path: string, folder: string): boolean {
  return folder === "" || path === folder || path.startsWith(`${folder}/`);
}

/** `path` relative to a `folder` that holds it. */
export function below(path: string, folder: string): string {
  return folder === "" ? path : path.slice(folder.length + 1);
}

/** Whether `path` or one of its folders is in `paths`. */
export function isCovered(path: string, paths: ReadonlySet<string>): boolean {
  if (paths.size === 0) return false;
  for (let at = path; at !== ""; at = parentOf(at)) if (paths.has(at)) return true;
  return false;
}

/** The paths, and every folder that holds one, up to the project. */
export function withFolders(paths: Iterable<string>): Set<string> {
  const all = new Set<string>();
  for (const path of paths) for (let at = path; !all.has(at); at = parentOf(at)) all.add(at);
  return all;
}

/** Puts a folder before what it holds. */
export function byPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : Number(a.path > b.path);
}

/** A path as `node:fs` needs it to reach a name that is not UTF-8. */
export function onDisk(root: string, path: string = ""): string | Buffer {
  const whole = joined(root, path);
  return ESCAPED_BYTE.test(whole) ? pathToBytes(whole) : whole;
}

export function statIfPresent(path: string | Buffer): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch (error) {
    if (ABSENT.has(errorCode(error) ?? "")) return undefined;
    throw error;
  }
}

export function realPathIfPresent(path: string): string | undefined {
  try {
    return pathFromBytes(realpathSync.native(onDisk(path), "buffer"));
  } catch {
    return undefined;
  }
}

export function namesIn(folder: string): string[] {
  try {
    return readdirSync(onDisk(folder), "buffer").map(pathFromBytes);
  } catch (error) {
    if (ABSENT.has(errorCode(error) ?? "")) return [];
    throw error;
  }
}

/** The text of a readable regular file. A project can hold a FIFO or a device where a file is expected. */
export function readRegularFile(path: string, encoding: "utf8" | "latin1" = "utf8"): string | undefined {
  try {
    const file = onDisk(path);
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) return undefined;
    // The kernel's files have no size, and some of them never end.
    return stats.size === 0 ? "" : readFileSync(file, encoding);
  } catch (error) {
    if (ABSENT.has(errorCode(error) ?? "") || errorCode(error) === "EACCES") return undefined;
    throw error;
  }
}

/** Whether a path from a sandbox stays below the folder that it is joined to. */
export function isSafeRelativePath(path: string): boolean {
  if (path.length >= 4096 || /\0|(^|\/)\.{0,2}(\/|$)/.test(path)) return false;
  return !/[^ -~]/.test(path) || pathFromBytes(pathToBytes(path)) === path;
}

/** Whether some file system would take a part of `path` for `.git`: by case, a short name, or ignored characters. */
export function looksLikeGitPath(path: string): boolean {
  const visible = path.replace(/[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g, "");
  return /(^|[/\\])(\.git|git~1)[. ]*([/\\:]|$)/i.test(visible);
}
