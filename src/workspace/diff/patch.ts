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

interface Content {
  size: number;
  chunks(): Iterable<Buffer>;
  /** Missing if it counts as binary. */
  text?: Buffer;
}

export interface FilePatch {
  insertions: number;
  deletions: number;
  binary: boolean;
  /** Deferred, since a listing needs only the counts. */
  parts(): Iterable<Buffer>;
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
    parts: () => [Buffer.from(text, "latin1")],
  });
  if (before?.kind === "file" && after?.kind === "file" && before.hash === after.hash) return plain(modes && header);
  if ([before, after].some((side) => side?.kind === "file" && side.size > MAX_PATCH_BYTES)) {
    return plain(`${header}Binary files ${from} and ${to} differ\n`, true);
  }

  const [old, fresh] = [contentOf(before, data), contentOf(after, data)];
  const idOf = (side: Side, content: Content): string => {
    const digest = createHash(objectFormat).update(`blob ${content.size}\0`);
    for (const chunk of content.chunks()) digest.update(chunk);
    const id = digest.digest("hex");
    return side ? id : "0".repeat(id.length);
  };
  const head = (): string =>
    `${header}index ${idOf(before, old)}..${idOf(after, fresh)}${modes ? "" : ` ${gitMode(after)}`}\n`;
  if (old.text === undefined || fresh.text === undefined) {
    function* parts(): Generator<Buffer> {
      yield Buffer.from(`${head()}GIT binary patch\n`);
      for (const content of [fresh, old]) yield* literalBlock(content.chunks(), content.size);
    }
    return { ...plain("", true), parts };
  }
  const { hunks, insertions, deletions } = diffText(old.text.toString("latin1"), fresh.text.toString("latin1"));
  // A tab tells patch tools where a name with spaces ends.
  const label = (name: string): string => (name.includes(" ") ? `${name}\t` : name);
  const body = hunks && `--- ${label(from)}\n+++ ${label(to)}\n${hunks}`;
  return { insertions, deletions, binary: false, parts: () => [Buffer.from(head() + body, "latin1")] };
}

function contentOf(side: Side, data: DataFile): Content {
  if (side?.kind === "file" && side.size > MAX_TEXT_BYTES) return { size: side.size, chunks: () => data.chunks(side) };
  const bytes = side?.kind === "file" ? data.read(side) : side ? pathToBytes(side.target) : NOTHING;
  const isText = !bytes.subarray(0, SNIFF_BYTES).includes(0);
  return { size: bytes.length, chunks: () => [bytes], text: isText ? bytes : undefined };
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
