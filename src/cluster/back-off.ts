const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2000;

/** In milliseconds. At random, so that those who lost one peer do not all come back at once. */
export function pauseAfter(tries: number): number {
  return Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** tries) * (0.5 + Math.random() / 2);
}
