import { diffArrays } from "diff";

const CONTEXT = 3;
/** Finding the shortest edit takes the square of its length. Past this, all between the common ends is replaced. */
const MAX_EDIT_LENGTH = 3000;
/** The same past so many lines between those ends, since the search needs a string for each. */
const MAX_COMPARED_LINES = 1_000_000;

export interface LineDiff {
  hunks: string;
  insertions: number;
  deletions: number;
}

/** Lines in a row that are all kept, all deleted or all new. */
interface Stretch {
  mark: " " | "-" | "+";
  text: string;
  lines: number;
}

interface Hunk {
  oldStart: number;
  newStart: number;
  stretches: Stretch[];
}

/** The hunks of a unified diff. Both texts and the result hold one byte in each character. */
export function diffText(before: string, after: string): LineDiff {
  const stretches = compare(before, after).filter(({ lines }) => lines > 0);
  return {
    hunks: hunksOf(stretches).map(spell).join(""),
    insertions: linesMarked("+", stretches),
    deletions: linesMarked("-", stretches),
  };
}

function compare(before: string, after: string): Stretch[] {
  const [head, tail] = commonEnds(before, after);
  const old = stretch("-", before.slice(head, before.length - tail));
  const fresh = stretch("+", after.slice(head, after.length - tail));
  const isSearched = old.lines > 0 && fresh.lines > 0 && old.lines + fresh.lines <= MAX_COMPARED_LINES;
  const parts = isSearched
    ? diffArrays(splitLines(old.text), splitLines(fresh.text), { maxEditLength: MAX_EDIT_LENGTH })
    : undefined;
  const middle = parts?.map(({ added, removed, value }) => stretch(added ? "+" : removed ? "-" : " ", value.join("")));
  return [
    stretch(" ", before.slice(0, head)),
    ...(middle ?? [old, fresh]),
    stretch(" ", before.slice(before.length - tail)),
  ];
}

/** The lengths of the whole lines with which both begin, and with which both end. */
function commonEnds(before: string, after: string): [number, number] {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && before.charCodeAt(head) === after.charCodeAt(head)) head++;
  while (head > 0 && before[head - 1] !== "\n") head--;
  while (
    head + tail < shorter &&
    before.charCodeAt(before.length - 1 - tail) === after.charCodeAt(after.length - 1 - tail)
  )
    tail++;
  const startsLine = (text: string): boolean => tail === text.length || text[text.length - 1 - tail] === "\n";
  while (tail > 0 && !(startsLine(before) && startsLine(after))) tail--;
  return [head, tail];
}

function stretch(mark: Stretch["mark"], text: string): Stretch {
  let lines = 0;
  for (let at = 0; at < text.length; at = endOfLine(text, at)) lines++;
  return { mark, text, lines };
}

function endOfLine(text: string, start: number): number {
  return text.indexOf("\n", start) + 1 || text.length;
}

function splitLines(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

/** The few kept lines that a hunk shows, from the line `from` on. */
function context({ text }: Stretch, from: number): Stretch {
  let start = 0;
  for (let line = 0; line < from; line++) start = endOfLine(text, start);
  let end = start;
  for (let line = 0; line < CONTEXT; line++) end = endOfLine(text, end);
  return stretch(" ", text.slice(start, end));
}

function hunksOf(stretches: Stretch[]): Hunk[] {
  const hunks: Hunk[] = [];
  let open: Hunk | undefined;
  let [oldLine, newLine] = [0, 0];
  for (const [index, next] of stretches.entries()) {
    const isLast = index === stretches.length - 1;
    if (next.mark === " " && (!open || isLast || next.lines > 2 * CONTEXT)) {
      open?.stretches.push(context(next, 0));
      open = undefined;
    } else if (open) {
      open.stretches.push(next);
    } else {
      const kept = stretches[index - 1] ?? stretch(" ", "");
      const lead = context(kept, kept.lines - CONTEXT);
      open = { oldStart: oldLine - lead.lines, newStart: newLine - lead.lines, stretches: [lead, next] };
      hunks.push(open);
    }
    if (next.mark !== "+") oldLine += next.lines;
    if (next.mark !== "-") newLine += next.lines;
  }
  return hunks;
}

function spell({ oldStart, newStart, stretches }: Hunk): string {
  const kept = linesMarked(" ", stretches);
  const old = range(oldStart, kept + linesMarked("-", stretches));
  const fresh = range(newStart, kept + linesMarked("+", stretches));
  return `@@ -${old} +${fresh} @@\n${stretches.map(withMarks).join("")}`;
}

/** In place in a buffer, since a string for each of millions of short lines would take a gigabyte. */
function withMarks({ mark, text, lines }: Stretch): string {
  const bytes = Buffer.allocUnsafe(lines + text.length);
  bytes.write(text, lines, "latin1");
  for (let start = 0, line = 0; line < lines; line++) {
    const end = endOfLine(text, start);
    bytes[start + line] = mark.charCodeAt(0);
    bytes.copyWithin(start + line + 1, lines + start, lines + end);
    start = end;
  }
  return bytes.toString("latin1") + (text === "" || text.endsWith("\n") ? "" : "\n\\ No newline at end of file\n");
}

function linesMarked(wanted: Stretch["mark"], stretches: Stretch[]): number {
  return stretches.reduce((sum, { mark, lines }) => (mark === wanted ? sum + lines : sum), 0);
}

function range(linesBefore: number, count: number): string {
  return count === 1 ? `${linesBefore + 1}` : `${count === 0 ? linesBefore : linesBefore + 1},${count}`;
}
