import type { Word as SyntaxWord, WordPart } from "unbash";

/** One argument. If it is known only at run time, `text` is how it was written, and it may stand for several. */
export interface Word {
  text: string;
  isKnown: boolean;
}

export function known(text: string): Word {
  return { text, isKnown: true };
}

export function unknown(text: string): Word {
  return { text, isKnown: false };
}

export function wordOf(word: SyntaxWord): Word {
  const isKnown = !word.text.startsWith("~") && (word.parts ?? []).every(isFixed);
  return isKnown ? known(word.value) : unknown(word.text);
}

export function isFixed(part: WordPart): boolean {
  if (part.type === "DoubleQuoted") return part.parts.every(isFixed);
  return part.type === "Literal" || part.type === "SingleQuoted" || part.type === "AnsiCQuoted";
}
