import { randomBytes } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { invalid } from "../errors.ts";
import { type Abortable, checkKeys } from "./options.ts";

/** A relative path starts at `cwd`, and without that at the workspace. */
export type FileLocation = string | { path: string; cwd?: string };

export interface FileToWrite {
  path: string;
  content: string | Uint8Array | AsyncIterable<Uint8Array>;
  /** Such as `0o755`. */
  mode?: number;
}

/** Not normalised: only the sandbox knows where `..` leads after a link. */
export function pathInside(file: FileLocation): string {
  if (typeof file === "string") return file;
  checkKeys(file, ["path", "cwd"]);
  if (typeof file.path !== "string") throw invalid("path", "Expected a string.");
  return file.cwd && !file.path.startsWith("/") ? `${file.cwd}/${file.path}` : file.path;
}

/** Checks them all first, so that a slip in the last leaves none written. */
export function checkFiles(files: FileToWrite[]): void {
  if (!Array.isArray(files)) throw invalid("files", "Expected a list.");
  files.forEach((file, at) => {
    checkKeys(file, ["path", "content", "mode"], `files[${at}]`);
    const { path, content, mode = 0 } = file;
    if (typeof path !== "string" || !path) throw invalid(`files[${at}].path`, "Expected a path.");
    if (typeof content !== "string" && !(content instanceof Uint8Array) && !(Symbol.asyncIterator in Object(content))) {
      throw invalid(`files[${at}].content`, "Expected text, bytes or a stream.");
    }
    if (!Number.isInteger(mode) || mode < 0 || mode > 0o777) {
      throw invalid(`files[${at}].mode`, "Expected a mode such as 0o755.");
    }
  });
}

/** A download that fails leaves what was there. */
export async function saveHere(
  content: AsyncIterable<Uint8Array>,
  destination: FileLocation,
  { mkdirRecursive, signal }: Abortable & { mkdirRecursive?: boolean },
): Promise<string> {
  const path =
    typeof destination === "string" ? resolve(destination) : resolve(destination.cwd ?? "", destination.path);
  if (mkdirRecursive) await mkdir(dirname(path), { recursive: true });
  const partial = resolve(dirname(path), `.cordon-${randomBytes(6).toString("hex")}`);
  try {
    await pipeline(content, createWriteStream(partial, { flags: "wx" }), { signal });
    await rename(partial, path);
  } finally {
    await rm(partial, { force: true });
  }
  return path;
}
