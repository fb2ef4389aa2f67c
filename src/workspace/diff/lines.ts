import { diffArrays } from "diff";

const CONTEXT = 3;
/** Finding the shortest edit takes the square of its length. Past this, all between the common ends is replaced. */
const MAX_EDIT_LENGTH = 3000;

export interface LineDiff {
  hunks: string;
  insertions: number;
  deletions: number;
}

/** The hunks of a unified diff. Both texts and the result hold one byte in each character. */
export function diffText(before: string, after: string): LineDiff {
  const lines = markLines(splitLines(before), splitLines(after));
  const count = (from: number, to: number, without: string): number => {
    let total = 0;
    for (let at = from; at < to; at++) if (lines[at]?.[0] !== without) total++;
    return total;
  };
  let hunks = "";
  let [oldLine, newLine, done] = [0, 0, 0];
  for (const [from, to] of hunkRanges(lines)) {
    oldLine += from - done;
    newLine += from - done;
    const [oldCount, newCount] = [count(from, to, "+"), count(from, to, "-")];
    hunks += `@@ -${range(oldLine, oldCount)} +${range(newLine, newCount)} @@\n`;
    for (const line of lines.slice(from, to)) {
      hunks += line.endsWith("\n") ? line : `${line}\n\\ No newline at end of file\n`;
    }
    [oldLine, newLine, done] = [oldLine + oldCount, newLine + newCount, to];
  }
  const without = (mark: string): number => lines.length - count(0, lines.length, mark);
  return { hunks, insertions: without("+"), deletions: without("-") };
}

function splitLines(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

/** Each line with a space, `-` or `+` in front. */
function markLines(before: string[], after: string[]): string[] {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && before[head] === after[head]) head++;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const [old, fresh] = [before.slice(head, before.length - tail), after.slice(head, after.length - tail)];
  const mark = (sign: string, lines: string[]): string[] => lines.map((line) => sign + line);
  const parts = old.length && fresh.length ? diffArrays(old, fresh, { maxEditLength: MAX_EDIT_LENGTH }) : undefined;
  const middle = parts?.flatMap(({ added, removed, value }) => mark(added ? "+" : removed ? "-" : " ", value));
  return [
    mark(" ", before.slice(0, head)),
    middle ?? [mark("-", old), mark("+", fresh)].flat(),
    mark(" ", before.slice(before.length - tail)),
  ].flat();
}

function hunkRanges(lines: string[]): [number, number][] {
  const ranges: [number, number][] = [];
  for (const [at, line] of lines.entries()) {
    if (line[0] === " ") continue;
    const [from, to] = [Math.max(0, at - CONTEXT), Math.min(lines.length, at + CONTEXT + 1)];
    const last = ranges.at(-1);
    if (last && from <= last[1]) last[1] = to;
    else ranges.push([from, to]);
  }
  return ranges;
}

function range(linesBefore: number, count: number): string {
  return count === 1 ? `${linesBefore + 1}` : `${count === 0 ? linesBefore : linesBefore + 1},${count}`;
}
