import { setTimeout as sleep } from "node:timers/promises";
import { parseAddress } from "../../core/address.ts";
import { CordonError, errorMessage } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { printable } from "../../core/text.ts";
import { parseDuration } from "../../core/units.ts";
import { pauseAfter } from "../back-off.ts";
import { dial, readMounted } from "./dial.ts";
import { type Parting, Session } from "./session.ts";
import type { WorkerFlags } from "./settings.ts";
import { Tenancy } from "./tenancy.ts";

/** Within the 30 seconds that Kubernetes gives a Pod unless told otherwise. */
const LEAVING_MS = 25_000;

/** Serves one run, for whichever replica has it, and then exits. */
export async function work(host: HostContext, flags: WorkerFlags): Promise<void> {
  const { addresses, patience } = checked(flags);
  const tenancy = new Tenancy(host, flags);
  let session: Session | undefined;
  const leaving = new AbortController();
  const leave = (): void => {
    leaving.abort();
    session?.leave();
    setTimeout(() => session?.hangUp("The worker is stopping."), LEAVING_MS).unref();
  };
  process.once("SIGTERM", leave).once("SIGINT", leave);

  const visit = async (address: string): Promise<Parting> => {
    const tokens: [string, string] = [readMounted(flags.replicaToken), readMounted(flags.brokerToken)];
    session = new Session(await dial(address, flags), tenancy, flags, tokens);
    if (leaving.signal.aborted) session.leave();
    return session.ended;
  };
  let [queue, failures, since, lastLogged] = [[] as string[], 0, performance.now(), ""];
  try {
    while (!leaving.signal.aborted) {
      if (queue.length === 0) queue = [...addresses];
      const address = queue.shift() as string;
      const parting = await visit(address).catch((error): Parting => ({ why: errorMessage(error), wasKept: false }));
      const line = `${address}: ${printable(parting.why)}`;
      if (line !== lastLogged) process.stderr.write(`cordon worker: ${line}\n`);
      lastLogged = line;
      if (parting.isDismissed) return;
      if (parting.wasKept) [failures, since] = [0, performance.now()];
      if (parting.goTo) queue.unshift(parting.goTo);
      if (performance.now() - since >= patience)
        throw new CordonError(`No replica has taken this worker for ${flags.patience}. The last try was ${line}`);
      const pause = failures === 0 ? 0 : pauseAfter(failures - 1);
      failures++;
      await sleep(pause, undefined, { signal: leaving.signal }).catch(() => {});
    }
  } finally {
    tenancy.removeFiles();
  }
}

function checked(flags: WorkerFlags): { addresses: string[]; patience: number } {
  const addresses = [flags.replica, flags.service].flatMap((address) => address || []);
  if (addresses.length === 0)
    throw new CordonError("A worker needs a replica to dial.", {
      remedy: "Set CORDON_REPLICA or CORDON_REPLICA_SERVICE.",
    });
  for (const address of addresses) {
    try {
      parseAddress(address);
    } catch {
      throw new CordonError(`"${printable(address)}" is not a replica's address.`, {
        remedy: "Write HOST:PORT, with an IPv6 address in brackets.",
      });
    }
  }
  for (const file of [flags.ca, flags.replicaToken, flags.brokerToken]) {
    if (readMounted(file) === "") throw new CordonError(`${file} is empty.`);
  }
  return { addresses, patience: parseDuration(flags.patience) };
}
