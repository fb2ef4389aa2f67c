import { type Chain, checkChain, type Expectations, type Fault, faultAt } from "./chain.ts";
import { keyText } from "./keys.ts";

export interface VerifyOptions extends Expectations {
  /** Keys that count as checked if one of them signed, where another signer is no fault. */
  familiarKeys?: string[];
  /** Whether the run is known to have ended in good order. */
  hasEnded?: boolean;
}

export interface Verdict {
  /** `unfinished`: sound as far as it goes, but without a `run.end`. */
  status: "intact" | "unfinished" | "damaged";
  /** How many events were found sound. */
  events: number;
  head: string;
  signer?: string;
  signerChecked: boolean;
  /** The number of the last signed line. */
  signedThrough: number;
  /** How many events were first signed after a crash. */
  signedLate: number;
  fault?: Fault;
}

export async function verifyRecord(file: string, options: VerifyOptions): Promise<Verdict> {
  const chain = await checkChain(file, options);
  const { head, key, signedThrough, signedLate } = chain;
  const fault = chain.fault ?? endFault(chain, options.hasEnded ?? false);
  return {
    status: fault ? "damaged" : chain.hasEnd ? "intact" : "unfinished",
    events: head.seq,
    head: head.hash,
    signer: key && keyText(key),
    signerChecked: key !== undefined && (options.keys ?? options.familiarKeys ?? []).includes(key),
    signedThrough,
    signedLate,
    fault,
  };
}

function endFault({ head, hasEnd, tornBytes }: Chain, hasEnded: boolean): Fault | undefined {
  if (hasEnd) return tornBytes ? faultAt(head.seq + 1, "is incomplete, and follows the run's end") : undefined;
  return hasEnded ? faultAt(head.seq + 1, "is missing: the run ended, and its record has no run.end") : undefined;
}
