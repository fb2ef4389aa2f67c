import { createHash } from "node:crypto";
import { pathToBytes } from "../../core/path-bytes.ts";
import type { Change, Version } from "../changes/change-set.ts";
import type { DataFile } from "../changes/data-file.ts";
import { literalBlock } from "./binary.ts";
import { diffText } from "./lines.ts";

const MAX_TEXT_BYTES = 16 << 20;
const MAX_PATCH_BYTES = 256 << 20;
/** Git looks this far for a NUL. */
const SNIFF_BYTES = 8000;
const NOTHING = Buffer.alloc(0);

type Side = Exclude<Version, { kind: "directory" }> | undefined;

export interface FilePatch {
  insertions: number;
  deletions: number;
  binary: boolean;
  /** Deferred, since a listing needs only the counts. */
  bytes(): Buffer;
}

export interface PatchContext {
  data: DataFile;
  objectFormat: "sha1" | "sha256";
}

/** A change in git's patch format, which has no place for a folder, and takes a change of kind in two parts. */
export function patchesOf({ path, before, after }: Change, context: PatchContext): FilePatch[] {
  const [old, fresh] = [before, after].map((version) => (version?.kind === "directory" ? undefined : version));
  if (!old && !fresh) return [];
  if (!old || !fresh || old.kind === fresh.kind) return [patchOf(path, old, fresh, context)];
  return [patchOf(path, old, undefined, context), patchOf(path, undefined, fresh, context)];
}

function patchOf(path: string, before: Side, after: Side, { data, objectFormat }: PatchContext): FilePatch {
  const [a, b] = [quoted(`a/${path}`), quoted(`b/${path}`)];
  const [from, to] = [before ? a : "/dev/null", after ? b : "/dev/null"];
  const modes = modeLines(before, after);
  const header = `diff --git ${a} ${b}\n${modes}`;
  const plain = (text: string, binary: boolean = false): FilePatch => ({
    insertions: 0,
    deletions: 0,
    binary,
    bytes: () => Buffer.from(text, "latin1"),
  });
  if (before?.kind === "file" && after?.kind === "file" && before.hash === after.hash) return plain(modes && header);
  if ([before, after].some((side) => side?.kind === "file" && side.size > MAX_PATCH_BYTES)) {
    return plain(`${header}Binary files ${from} and ${to} differ\n`, true);
  }

  const read = (side: Side): Buffer =>
    side?.kind === "file" ? data.read(side) : side ? pathToBytes(side.target) : NOTHING;
  const [old, fresh] = [read(before), read(after)];
  const idOf = (side: Side, content: Buffer): string => {
    const id = createHash(objectFormat).update(`blob ${content.length}\0`).update(content).digest("hex");
    return side ? id : "0".repeat(id.length);
  };
  const head = `${header}index ${idOf(before, old)}..${idOf(after, fresh)}${modes ? "" : ` ${gitMode(after)}`}\n`;
  if ([old, fresh].some((content) => content.length > MAX_TEXT_BYTES || content.subarray(0, SNIFF_BYTES).includes(0))) {
    const opening = Buffer.from(`${head}GIT binary patch\n`);
    return { ...plain("", true), bytes: () => Buffer.concat([opening, literalBlock(fresh), literalBlock(old)]) };
  }
  const { hunks, insertions, deletions } = diffText(old.toString("latin1"), fresh.toString("latin1"));
  // A tab tells patch tools where a name with spaces ends.
  const label = (name: string): string => (name.includes(" ") ? `${name}\t` : name);
  return { ...plain(head + (hunks && `--- ${label(from)}\n+++ ${label(to)}\n${hunks}`)), insertions, deletions };
}

function gitMode(side: Side): string {
  if (side?.kind !== "file") return "120000";
  return side.mode & 0o100 ? "100755" : "100644";
}

function modeLines(before: Side, after: Side): string {
  if (!before) return `new file mode ${gitMode(after)}\n`;
  if (!after) return `deleted file mode ${gitMode(before)}\n`;
  return gitMode(before) === gitMode(after) ? "" : `old mode ${gitMode(before)}\nnew mode ${gitMode(after)}\n`;
}

/** A name as git writes it: in quotes with octal escapes, if it holds anything but plain ASCII. */
function quoted(name: string): string {
  const bytes = pathToBytes(name).toString("latin1");
  const escaped = bytes.replace(/["\\]|[^ -~]/g, (character) =>
    '"\\'.includes(character) ? `\\${character}` : `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  return escaped === bytes && !bytes.endsWith(" ") ? bytes : `"${escaped}"`;
}
