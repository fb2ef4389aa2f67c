import { lookup } from "node:dns/promises";
import { isIPv4 } from "node:net";
import type { Decision, Judge } from "../core/decision.ts";
import { errorCode, errorMessage } from "../core/errors.ts";
import type { NetworkPolicy } from "../core/policy.ts";
import { interfaceAddresses } from "./addresses.ts";
import { type Destination, denial, fixedAddresses, refuseAddress } from "./decide.ts";

const ADDRESSES_PER_FAMILY = 4;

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

  /** Never rejects. */
  async check(policy: NetworkPolicy, destination: Destination, signal: AbortSignal): Promise<Admitted> {
    const narrowed = await this.judge(destination, signal);
    if (narrowed) return { kind: "refused", decision: narrowed };
    try {
      const found = fixedAddresses(policy, destination.host) ?? (await unlessAborted(this.lookUp(destination), signal));
      const own = (this.options.ownAddresses ?? interfaceAddresses)();
      const refusals = found.map((address) => refuseAddress(policy, destination, address, own));
      const passed = found.filter((_, index) => !refusals[index]);
      if (passed.length > 0) return { kind: "checked", addresses: alternateFamilies(passed) };
      if (refusals[0]) return { kind: "refused", decision: refusals[0], address: found[0] };
      return { kind: "unresolved", error: "ENOTFOUND" };
    } catch (error) {
      return { kind: "unresolved", error: errorCode(error) ?? errorMessage(error) };
    }
  }

  private async judge({ host, port }: Destination, signal: AbortSignal): Promise<Decision | undefined> {
    if (!this.options.judge) return undefined;
    try {
      const decision = await unlessAborted(this.options.judge({ on: "connect", host, port }), signal);
      return !decision || decision.effect === "allow" ? undefined : { ...decision, effect: "deny" };
    } catch (error) {
      return denial("gateway.judge", `The connection could not be judged: ${errorMessage(error)}`);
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
    const onAbort = (): void => reject(new Error("the run ended first"));
    signal.addEventListener("abort", onAbort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", onAbort));
    if (signal.aborted) onAbort();
  });
}
