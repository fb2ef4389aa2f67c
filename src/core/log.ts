import { errorMessage } from "./errors.ts";

/** Takes a line for the operator. It may hold what no caller is told. */
export type Log = (line: string) => void;

/** An error's message, and those of its causes that say more. */
export function withCauses(error: unknown): string {
  const [own, cause] = [errorMessage(error), (error as Error | undefined)?.cause];
  const deeper = cause === undefined ? "" : withCauses(cause);
  if (deeper.startsWith(own)) return deeper;
  return own.includes(deeper) ? own : `${own} ${deeper}`;
}
