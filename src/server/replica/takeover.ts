import type { Worker } from "../../cluster/placement.ts";
import { errorCode, errorMessage } from "../../core/errors.ts";
import { formatDuration } from "../../core/units.ts";
import { pause } from "../../core/wait.ts";
import { namesIn } from "../../workspace/paths.ts";
import { changesPath } from "../../workspace/stored.ts";
import { type HoldRow, newKey } from "../store/postgres/holds.ts";
import type { HeldRuns } from "./held-runs.ts";
import type { Hold } from "./hold.ts";

const FIRST_PAUSE_MS = 25;
const PAUSES_IN_A_LEASE = 10;

/** For a worker that serves `run`. It waits here until the run's last replica has let go, or lost its lease. */
export async function takeOver(held: HeldRuns, run: string, worker: Worker): Promise<void> {
  const { replica, tenant } = held;
  const { link, pod } = worker;
  const longest = replica.settings.lease / PAUSES_IN_A_LEASE;
  for (let wait = FIRST_PAUSE_MS; link.isOpen; wait = Math.min(2 * wait, longest)) {
    const row = await replica.holds.read(tenant.settings.name, run);
    if (row?.state !== "live" || row.pod?.uid !== pod.uid) return link.dismiss("No run waits for this Pod.");
    const isSettled = await held.turns.take(run, async () => {
      if (replica.isLeaving) replica.sendOn(link);
      const hold = link.isOpen && (await take(held, run));
      if (hold) await resume(held, hold, row, worker);
      return hold;
    });
    if (isSettled) return;
    await pause(wait);
  }
}

/** For a run that has had no replica for too long. */
export function giveUp(held: HeldRuns, row: HoldRow): Promise<void> {
  return held.turns.take(row.run, async () => {
    const hold = await take(held, row.run);
    if (!hold) return;
    const time = formatDuration(held.replica.settings.takeover);
    try {
      // It may have reached a caller since it was listed.
      const { state } = (await held.replica.holds.read(row.tenant, row.run)) ?? row;
      if (state !== row.state) return hold.lose();
      if (state === "live") await restore(held, hold);
      await end(held, hold, row, `Its replica went away, and its worker did not come back within ${time}.`);
    } catch (error) {
      hold.lose();
      throw error;
    }
  });
}

async function take(held: HeldRuns, run: string): Promise<Hold | undefined> {
  const { replica, tenant } = held;
  if (held.holds.has(run) || !replica.lease.isValid) return undefined;
  const key = newKey(tenant.settings.name, run);
  const isTaken = await replica.holds.take(key).catch((error: unknown) => {
    replica.release(key);
    throw error;
  });
  return isTaken ? held.add(key) : undefined;
}

async function resume(held: HeldRuns, hold: Hold, row: HoldRow, worker: Worker): Promise<void> {
  const { tenant } = held;
  try {
    held.attach(hold, worker);
    await restore(held, hold);
    await tenant
      .adopt(() => tenant.driver.resume(row.run, worker))
      .catch((error: unknown) =>
        errorCode(error) === "conflict" ? end(held, hold, row, errorMessage(error)) : Promise.reject(error),
      );
  } catch (error) {
    hold.lose();
    throw error;
  }
}

async function restore(held: HeldRuns, hold: Hold): Promise<void> {
  const { runs, folders, replica } = held;
  const { run } = hold.key;
  const folder = runs.folderOf(run);
  held.discard(run);
  await replica.holds.restoreFiles(hold.key, folder);
  const info = runs.read(run);
  if (!info) throw new Error(`The database has no description of run ${run}.`);
  // That was a process of another machine.
  runs.save({ ...info, supervisor: "" });
  await folders.settle(folder, info.own, run);
  // So that the next `keep` forgets those that have gone by then.
  hold.stored = new Map(namesIn(changesPath(folder)).map((name) => [changesPath("", name), ""]));
}

async function end(held: HeldRuns, hold: Hold, { run, state, pod }: HoldRow, why: string): Promise<void> {
  const { tenant, replica } = held;
  if (state === "live") {
    await tenant.driver.giveUp(run, why);
    await tenant.shelf?.keep(run);
    tenant.services.log(`run ${run} is interrupted: ${why}`);
  } else await held.drop(hold);
  if (pod) await replica.pods.release({ pod });
}
