import type { Duplex } from "node:stream";
import type { CapabilitySpec } from "../core/capability.ts";
import { type Channel, grantsAt } from "./channel.ts";
import type { Grant } from "./grant.ts";
import { following, holdingOf } from "./holding.ts";
import type { Service, StreamHolding, StreamSession } from "./provider.ts";

type AnyService = Service<CapabilitySpec>;

/** A connection as a provider with a protocol of its own sees it. `fallback` is named in refusals of no grant. */
export function streamSession(
  channel: Channel,
  stream: Duplex,
  fallback: Grant,
): StreamSession<CapabilitySpec, AnyService> {
  const { run, destination, holder, isListed } = channel;
  const closed = new AbortController();
  stream.once("close", () => closed.abort());
  const connecting = { operation: "connect", writes: false, target: `${destination.host}:${destination.port}` };

  const hold = (grant: Grant): StreamHolding<CapabilitySpec, AnyService> => {
    const { signal } = following(closed.signal, grant.signal);
    return {
      ...holdingOf(grant, signal, run.options.ledger),
      service: grant.started.service,
      ended: () => grant.ended(),
      refuse: (refusal, use) => run.gate.refuse(grant, refusal, use ?? { ...connecting, operation: "unknown" }),
      async admit(use, withdrawn) {
        if (!withdrawn) return run.gate.admit(grant, use, signal);
        const either = following(signal, withdrawn);
        return run.gate.admit(grant, use, either.signal).finally(either.release);
      },
    };
  };
  return {
    stream,
    isListed,
    holdings: (token) => grantsAt(channel, run.table.usable(holder, token) ?? []).map(hold),
    refuse: (refusal) => run.gate.refuse(fallback, refusal, connecting),
    acceptTls: (protocols) => run.options.acceptTls(stream, destination.host, protocols),
    async dialListed() {
      if (!isListed) throw new Error("network.allow does not list this destination");
      return run.withoutCredential({ ...destination, isSecure: false }).connect(closed.signal);
    },
  };
}
