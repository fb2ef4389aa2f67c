import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { readRegularFile } from "../paths.ts";
import type { HostGit } from "./host-git.ts";
import type { Repository } from "./repository.ts";

/** Branches and tags by full name, each with its object id. `HEAD` holds an object id or a branch's full name. */
export type Refs = Record<string, string>;

export const OBJECT_ID = /^([0-9a-f]{40}|[0-9a-f]{64})$/;
export const BRANCHES = "refs/heads/";
/** A stash that was made inside arrives as a branch below this. */
export const STASH_BRANCHES = `${BRANCHES}cordon/stash/`;
export const LIST_REFS = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags"];

// biome-ignore lint/suspicious/noControlCharactersInRegex: git forbids them in a ref's name
const FORBIDDEN_IN_REF = /[\u0000-\u0020\u007f-\u009f\ufffd~^:?*[\\]|\.\.|@\{|\/[./]|\.lock(\/|$)|[./]$/;

/** Whether this is a well-formed branch or tag, and one that no command could take for an option or another ref. */
export function isCarriedRef(name: string): boolean {
  return name.length < 1024 && /^refs\/(heads|tags)\/(?!-|HEAD$|refs\/)./.test(name) && !FORBIDDEN_IN_REF.test(name);
}

export function shortRefName(name: string): string {
  return name.replace(/^refs\/(heads|tags)\//, "");
}

/** Reads lines of `<object id> <name>`, as in `packed-refs`. */
export function parseRefs(text: string): Refs {
  const refs: Refs = {};
  for (const line of text.split("\n")) {
    const [id = "", name = ""] = line.split(" ");
    if (OBJECT_ID.test(id) && isCarriedRef(name)) refs[name] = id;
  }
  return refs;
}

export function headCommit(refs: Refs): string | undefined {
  return refs.HEAD?.startsWith(BRANCHES) ? refs[refs.HEAD] : refs.HEAD;
}

export function currentRefs(git: HostGit): Refs {
  const head = git.attempt(["symbolic-ref", "-q", "HEAD"]) ?? git.text(["rev-parse", "HEAD"]);
  return { ...parseRefs(git.text(LIST_REFS)), HEAD: head };
}

/** A host repository's refs. It starts git only for a reftable. */
export async function readRefs(repository: Repository, searchPath: string): Promise<Refs> {
  const { gitDir, commonDir } = repository;
  if (existsSync(join(commonDir, "reftable"))) {
    return currentRefs(new (await import("./host-git.ts")).HostGit(searchPath, repository));
  }
  const refs = parseRefs(readRegularFile(join(commonDir, "packed-refs")) ?? "");
  for (const folder of ["refs/heads", "refs/tags"]) {
    if (existsSync(join(commonDir, folder))) readLooseRefs(commonDir, folder, refs);
  }
  const head = (readRegularFile(join(gitDir, "HEAD")) ?? "").replace(/^ref:/, "").trim();
  if (OBJECT_ID.test(head) || isCarriedRef(head)) refs.HEAD = head;
  return refs;
}

function readLooseRefs(commonDir: string, folder: string, refs: Refs): void {
  for (const entry of readdirSync(join(commonDir, folder), { withFileTypes: true })) {
    const name = `${folder}/${entry.name}`;
    if (entry.isDirectory()) {
      readLooseRefs(commonDir, name, refs);
      continue;
    }
    const id = readRegularFile(join(commonDir, name))?.trim() ?? "";
    if (OBJECT_ID.test(id) && isCarriedRef(name)) refs[name] = id;
  }
}
