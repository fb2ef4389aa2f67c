// The broker's process. It serves the runs of whoever started it, over descriptor 3, and ends when that closes.
import { Socket } from "node:net";
import type { BrokeredRun } from "../../broker/brokered-run.ts";
import { CordonError } from "../../core/errors.ts";
import { BrokerDialer } from "./dialer.ts";
import { type Handlers, Link } from "./link.ts";
import type { BrokerCalls, SupervisorCalls } from "./messages.ts";
import { runOver } from "./run-over.ts";

/** `onWarm` is called once, when the code that a run's start needs has been compiled. */
export function main(onWarm?: () => void): void {
  let isWarm = false;
  const transport = new Socket({ fd: 3 }).on("close", () => process.exit());
  const runs = new Map<string, { run: BrokeredRun; dialer: BrokerDialer }>();
  const named = (id: string): { run: BrokeredRun; dialer: BrokerDialer } => {
    const found = runs.get(id);
    if (!found) throw new CordonError("The run has ended.");
    return found;
  };

  const handlers: Handlers<BrokerCalls> = {
    open({ run: id }, host, network) {
      const dialer = new BrokerDialer(network);
      const run = runOver(link, id, {
        host,
        dialer,
        readPresetSecret: async (secret) =>
          (await import("../../policy/presets/secret.ts")).readPresetSecret(secret, host),
      });
      runs.set(id, { run, dialer });
    },
    setNetwork: ({ run }, network) => named(run).dialer.setNetwork(network),
    prepare: ({ run }, capabilities) => named(run).run.prepare(capabilities),
    settings: ({ run }, holder) => named(run).run.settingsOf(holder),
    async begin({ run }) {
      const destinations = await named(run).run.begin();
      if (!isWarm) onWarm?.();
      isWarm = true;
      return destinations;
    },
    grants: ({ run }) => named(run).run.statuses(),
    delegate: ({ run }, request, by) => named(run).run.delegate(request, by),
    revoke: ({ run }, grant, by) => named(run).run.revoke(grant, by),
    environment: ({ run }, holder) => named(run).run.environmentOf(holder),
    async close({ run: id }) {
      const { run } = named(id);
      runs.delete(id);
      await run.close();
    },
  };
  const link: Link<BrokerCalls, SupervisorCalls> = new Link<BrokerCalls, SupervisorCalls>(transport, {
    side: "broker",
    handlers,
    lost: () => new Error("the supervisor has gone"),
    onStream(stream, { run, ...arrival }) {
      if (runs.has(run)) named(run).run.accept(stream, arrival);
      else stream.destroy();
    },
  });
  // One connection's fault must not end every grant. Its own stream is cut where the work was started.
  process.on("unhandledRejection", () => {});
}
