import { closest, notEnforced, refusal } from "./problems.ts";

/** The settings that take one of a few words, and the words that this version enforces. */
export const CHOICES = {
  profile: ["coding", "text"],
  isolation: ["container"],
  image: ["host"],
  unlisted: ["deny", "ask"],
  on: ["exec", "connect", "http", "tool", "capability"],
} as const;

type Setting = keyof typeof CHOICES;

const NOT_ENFORCED: Partial<Record<Setting, RegExp>> = {
  profile: /^production$/,
  isolation: /^vm$/,
  image: /./,
};

export function choose<S extends Setting>(setting: S, word: string): (typeof CHOICES)[S][number] {
  const words: readonly (typeof CHOICES)[S][number][] = CHOICES[setting];
  const chosen = words.find((candidate) => candidate === word);
  if (chosen) return chosen;
  const remedy = `Use ${words.join(" or ")}.`;
  const meant = closest(word, words);
  if (!meant && NOT_ENFORCED[setting]?.test(word)) throw notEnforced(`"${setting}: ${word}"`, remedy);
  throw refusal(`"${word}" is not a known value.`, meant ? `Did you mean "${meant}"?` : remedy);
}
