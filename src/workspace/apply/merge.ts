import { mkdirSync, writeFileSync } from "node:fs";
import { type Change, type FileVersion, isSame, type Version } from "../changes/change-set.ts";
import type { Contents } from "../changes/contents.ts";
import { HostGit } from "../git/host-git.ts";

const MAX_MERGE_BYTES = 64 << 20;
/** `git merge-file` exits with the number of conflicts, up to this. Anything higher is a failure. */
const MAX_CONFLICT_STATUS = 127;

export type Resolution =
  | { outcome: "clean" | "merged"; version: Version | undefined }
  /** `marked`: the file with conflict markers, where it can have them. */
  | { outcome: "conflict"; reason: string; marked?: Version };

export interface MergeContext {
  contents: Contents;
  scratch: string;
  searchPath: string;
}

/** What a path should become, given what the host has there now. */
export function resolve(change: Change, onHost: Version | undefined, context: MergeContext): Resolution {
  const { before, after, baseless, inherited } = change;
  if (isSame(onHost, after)) return { outcome: "clean", version: onHost };
  // An earlier apply may have written `before` with a safer mode.
  const isAsBefore = isSame(onHost, before) || isSame(onHost, before && withSafeMode(before, undefined, undefined));
  if ((!baseless && isAsBefore) || inherited?.some((version) => isSame(version, onHost))) {
    return { outcome: "clean", version: after && withSafeMode(after, before, onHost) };
  }
  if (!onHost) return { outcome: "conflict", reason: "deleted on the host, changed inside" };
  if (!after) return { outcome: "conflict", reason: "changed on the host, deleted inside" };
  if (onHost.kind !== "file" || after.kind !== "file") return { outcome: "conflict", reason: "changed on both sides" };

  const base = !baseless && before?.kind === "file" ? before : undefined;
  const mode = safeMode(after, base ?? onHost, onHost);
  if (onHost.hash === after.hash || base?.hash === after.hash)
    return { outcome: "merged", version: { ...onHost, mode } };
  if (base?.hash === onHost.hash) return { outcome: "merged", version: { ...after, mode } };
  const merged = mergeText(onHost, base, after, context);
  if (!merged) return { outcome: "conflict", reason: "changed on both sides, and not text that can be merged" };
  const version = context.contents.add([merged.text], mode);
  if (base && merged.isClean) return { outcome: "merged", version };
  const reason = base ? "the same lines changed on both sides" : "changed on both sides, and git has no base for it";
  return { outcome: "conflict", reason, marked: merged.isClean ? undefined : version };
}

function withSafeMode(after: Version, before: Version | undefined, onHost: Version | undefined): Version {
  if (after.kind === "symlink") return after;
  if (after.kind === "directory") return { ...after, mode: (after.mode & 0o775) | 0o700 };
  return { ...after, mode: safeMode(after, before, onHost) };
}

/** The host's mode unless the sandbox changed it. Never setuid, and never newly writable by everyone. */
function safeMode(after: FileVersion, before: Version | undefined, onHost: Version | undefined): number {
  const isUnchanged = before?.kind === "file" && (before.mode & 0o777) === after.mode;
  return isUnchanged && onHost?.kind === "file" ? onHost.mode & 0o777 : (after.mode & 0o775) | 0o400;
}

function mergeText(
  ours: FileVersion,
  base: FileVersion | undefined,
  theirs: FileVersion,
  { contents, scratch, searchPath }: MergeContext,
): { text: Buffer; isClean: boolean } | undefined {
  const sides = Object.entries({ host: ours, base, sandbox: theirs });
  if (sides.some(([, version]) => version && version.size > MAX_MERGE_BYTES)) return undefined;
  mkdirSync(scratch, { recursive: true });
  for (const [name, version] of sides) writeFileSync(`${scratch}/${name}`, version ? contents.read(version) : "");
  const { status, stdout } = new HostGit(searchPath).spawn([
    "merge-file",
    "--stdout",
    ...sides.flatMap(([name]) => ["-L", name]),
    ...sides.map(([name]) => `${scratch}/${name}`),
  ]);
  return status === null || status > MAX_CONFLICT_STATUS ? undefined : { text: stdout, isClean: status === 0 };
}
