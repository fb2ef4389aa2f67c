import type { HostContext } from "../core/host-context.ts";
import type { Effect } from "../workspace/changes/ledger.ts";
import { askRun, RunNotListening } from "./control/client.ts";
import { extendRecord } from "./extend-record.ts";
import type { SelectedRun } from "./select.ts";

/** Runs an apply or an undo, with a `beforeEffect` that records it. */
export async function withRecordedEffect<T>(
  host: HostContext,
  selected: SelectedRun,
  { type, user = host.user }: { type: "workspace.apply" | "workspace.undo"; user?: string },
  act: (beforeEffect: (effect: Effect) => Promise<void>) => Promise<T>,
): Promise<T> {
  const record = ({ paths, refs }: Effect): Promise<void> =>
    extendRecord(host, selected, { type, user, paths, refs: refs.map(({ name }) => name) });
  for (;;) {
    try {
      return await act(record);
    } catch (error) {
      if (!(error instanceof RunNotListening)) throw error;
    }
    // The run is ending, and its last export needs the lock that `act` held.
    await askRun(host, selected, { ask: "export" });
  }
}
