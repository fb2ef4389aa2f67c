import { lookup } from "node:dns/promises";
import { isIPv4 } from "node:net";
import type { Action, Decision, Judge, JudgeOptions } from "../core/decision.ts";
import { errorCode, errorMessage } from "../core/errors.ts";
import type { NetworkPolicy } from "../core/policy.ts";
import { waitAtMost } from "../core/wait.ts";
import { interfaceAddresses } from "./addresses.ts";
import { type Destination, denial, fixedAddresses, refuseAddress } from "./decide.ts";

const ADDRESSES_PER_FAMILY = 4;
/** Behind a proxy, outside names often do not resolve at all, and may take long to say so. */
const PROXIED_LOOKUP_MS = 1000;

export interface AdmissionOptions {
  judge?: Judge;
  /** The host's resolver, unless given. */
  resolve?: (host: string) => Promise<string[]>;
  /** The addresses of this machine's interfaces, unless given. */
  ownAddresses?: () => string[];
}

export type Admitted =
  | { kind: "refused"; decision: Decision; address?: string }
  | { kind: "unresolved"; error: string }
  | { kind: "checked"; addresses: string[] };

/** The checks that follow the allow list and need more than the policy: the judge, the lookup and its results. */
export class Admission {
  private readonly options: AdmissionOptions;
  /** A lookup takes one of a few threads, so connections to one name share it. */
  private readonly lookups = new Map<string, Promise<string[]>>();

  constructor(options: AdmissionOptions) {
    this.options = options;
  }

  /** Puts what the lists allow, or ask about, before the judge. Resolves to an allow or a deny, and never rejects. */
  async settle(action: Action, listed: Decision, options: JudgeOptions, cutOff: AbortSignal): Promise<Decision> {
    try {
      const judging = this.options.judge?.(action, listed.effect === "ask" ? { ...options, ask: listed } : options);
      const decision = (judging && (await unlessAborted(judging, cutOff))) ?? listed;
      return decision.effect === "allow" ? decision : { ...decision, effect: "deny" };
    } catch (error) {
      const subject = action.on === "http" ? "request" : "connection";
      return denial("gateway.judge", `The ${subject} could not be judged: ${errorMessage(error)}`);
    }
  }

  /** Looks a destination up, and checks its addresses. Never rejects. */
  async check(
    policy: NetworkPolicy,
    destination: Destination,
    isProxied: boolean,
    signal: AbortSignal,
  ): Promise<Admitted> {
    try {
      const lookUp = (): Promise<string[]> => unlessAborted(this.lookUp(destination), signal);
      const found =
        fixedAddresses(policy, destination.host) ??
        (await (isProxied ? waitAtMost(lookUp(), PROXIED_LOOKUP_MS) : lookUp())) ??
        [];
      const own = (this.options.ownAddresses ?? interfaceAddresses)();
      const refusals = found.map((address) => refuseAddress(policy, destination, address, own));
      const passed = found.filter((_, index) => !refusals[index]);
      const refusal = refusals.find(Boolean);
      // A proxy picks its own address, so there one that is refused is one too many.
      if (passed.length > 0 && !(isProxied && refusal))
        return { kind: "checked", addresses: alternateFamilies(passed) };
      if (refusal) return { kind: "refused", decision: refusal, address: found[refusals.indexOf(refusal)] };
      return { kind: "unresolved", error: "ENOTFOUND" };
    } catch (error) {
      return { kind: "unresolved", error: errorCode(error) ?? errorMessage(error) };
    }
  }

  private lookUp({ host }: Destination): Promise<string[]> {
    let pending = this.lookups.get(host);
    if (!pending) {
      pending = (this.options.resolve ?? resolveOnHost)(host).finally(() => this.lookups.delete(host));
      this.lookups.set(host, pending);
    }
    return pending;
  }
}

async function resolveOnHost(host: string): Promise<string[]> {
  return (await lookup(host, { all: true })).map(({ address }) => address);
}

/** Keeps the resolver's order within each family, so that a family with no route costs one attempt. */
export function alternateFamilies(addresses: readonly string[]): string[] {
  const unique = [...new Set(addresses)];
  const first = unique.filter((address) => isIPv4(address) === isIPv4(unique[0] ?? ""));
  const second = unique.filter((address) => !first.includes(address));
  return Array.from({ length: ADDRESSES_PER_FAMILY }, (_, index) => [first[index] ?? [], second[index] ?? []]).flat(2);
}

function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    // Waits a turn, so that a client that leaves at once is recorded under the answer that the rules had ready.
    const onAbort = (): void => void setImmediate(() => reject(new Error("it was ended first")));
    signal.addEventListener("abort", onAbort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", onAbort));
    if (signal.aborted) onAbort();
  });
}
