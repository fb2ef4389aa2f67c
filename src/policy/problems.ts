import { CordonError } from "../core/errors.ts";

export function refusal(message: string, remedy: string): CordonError {
  return new CordonError(message, { remedy });
}

/** The same error, saying where its cause was written: `cordon.yaml:3: limits.time`, or a flag. */
export function placed(place: string, error: CordonError): CordonError {
  return new CordonError(`${place}: ${error.message}`, { remedy: error.remedy, cause: error, place });
}

export function at<T>(place: string, interpret: () => T): T {
  try {
    return interpret();
  } catch (error) {
    throw error instanceof CordonError ? placed(place, error) : error;
  }
}

/** The candidate that `word` is most likely a slip for, if any is near enough. */
export function closest(word: string, candidates: readonly string[]): string | undefined {
  const plain = (text: string): string => text.toLowerCase().replace(/[-_ ]/g, "").slice(0, 40);
  let best: string | undefined;
  let bestDistance = word.length > 4 ? 3 : 2;
  for (const candidate of candidates) {
    const distance = editDistance(plain(word), plain(candidate));
    if (distance < bestDistance) [best, bestDistance] = [candidate, distance];
  }
  return best;
}

/** A remedy for a word that is none of `candidates`, if it is close to one. */
export function didYouMean(word: string, candidates: readonly string[]): string | undefined {
  const meant = closest(word, candidates);
  return meant && `Did you mean "${meant}"?`;
}

/** For a `version` other than 1. `what` names the document. */
export function wrongVersion(what: string, version: unknown): CordonError {
  return typeof version === "number" && version > 1
    ? refusal(`The ${what} is for a newer Cordon (format ${version}).`, "Upgrade Cordon.")
    : refusal("The version must be the number 1.", 'Write "version: 1".');
}

/** Insertions, deletions, replacements and swaps of neighbours each count as one. */
function editDistance(a: string, b: string): number {
  const rows: number[][] = [];
  const cell = (i: number, j: number): number => (i < 0 || j < 0 ? Math.max(i, j) + 1 : (rows[i]?.[j] ?? 0));
  for (let i = 0; i < a.length; i++) {
    const row: number[] = [];
    rows.push(row);
    for (let j = 0; j < b.length; j++) {
      const swap = a[i] === b[j - 1] && a[i - 1] === b[j] ? cell(i - 2, j - 2) + 1 : Number.POSITIVE_INFINITY;
      row.push(Math.min(cell(i - 1, j) + 1, cell(i, j - 1) + 1, cell(i - 1, j - 1) + Number(a[i] !== b[j]), swap));
    }
  }
  return cell(a.length - 1, b.length - 1);
}
