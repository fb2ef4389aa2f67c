// The project's Markdown, taken apart as far as the tests need.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "../..");

export interface Block {
  page: string;
  line: number;
  language: string;
  text: string;
}

export interface Page {
  /** From the top of the repository. */
  path: string;
  /** Without its fenced blocks. */
  prose: string;
  blocks: Block[];
}

const FENCE = /^( *)(```+|~~~+)(\w*).*\n([\s\S]*?)^ *\2 *$/gm;

export function pageOf(path: string, markdown: string): Page {
  const blocks = [...markdown.matchAll(FENCE)].map(({ index, 1: indent, 3: language, 4: text }) => ({
    page: path,
    line: markdown.slice(0, index).split("\n").length,
    language,
    text: text.replace(new RegExp(`^${indent}`, "gm"), ""),
  }));
  return { path, blocks, prose: markdown.replace(FENCE, "") };
}

export function read(path: string) {
  return readFileSync(join(ROOT, path), "utf8");
}

export function filesBelow(folder: string) {
  return readdirSync(join(ROOT, folder), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath ?? entry.path, entry.name).slice(ROOT.length + 1));
}

export const PAGES = [...readdirSync(ROOT), ...filesBelow("docs")]
  .filter((path) => path.endsWith(".md"))
  .map((path) => pageOf(path, read(path)));

export const BLOCKS = PAGES.flatMap(({ blocks }) => blocks);

export function placeOf({ page, line }: Block) {
  return `${page}:${line}`;
}

/** The one block of a page that has this text in it. */
export function findBlock(page: string, text: string) {
  const found = BLOCKS.filter((block) => block.page === page && block.text.includes(text));
  if (found.length !== 1) throw new Error(`${page} has ${found.length} blocks with "${text}", and not one.`);
  return found[0];
}

export function codeSpansOf({ prose }: Page) {
  return [...prose.matchAll(/`([^`]+)`/g)].map(([, span]) => span.replace(/\s+/g, " "));
}
