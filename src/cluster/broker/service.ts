import { CordonError, errorMessage } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import type { Log } from "../../core/log.ts";
import { tenantHost } from "../../server/tenant/host.ts";
import { inCluster } from "../kube/access.ts";
import { KubeClient } from "../kube/client.ts";
import { verifyPodToken } from "../kube/identity.ts";
import { BROKER_AUDIENCE } from "../placement.ts";
import { listenForReplicas } from "./listener.ts";
import { NO_API, PodWatch } from "./pod-watch.ts";
import { REPLACED } from "./run-ledger.ts";
import { POD_GONE, ServedLink, type Shared } from "./served-link.ts";
import type { BrokerSettings } from "./settings.ts";
import { GrantStore, NO_DATABASE } from "./store.ts";

const API_PATIENCE_MS = 4000;

export interface RunningBroker {
  port: number;
  /** Its runs go on at another broker. */
  close(): Promise<void>;
}

export async function startBroker(host: HostContext, settings: BrokerSettings, log: Log): Promise<RunningBroker> {
  const { workers } = settings;
  const client = new KubeClient(inCluster(host.env, settings.serviceAccount), { patienceMs: API_PATIENCE_MS });
  const store = new GrantStore(settings.database, log);
  const pods = new PodWatch(client, workers.namespace, log);
  const links = new Set<ServedLink>();
  const shared: Shared = {
    settings,
    host: tenantHost(host, host.stateDir),
    store,
    pods,
    log,
    verify: (token) =>
      verifyPodToken(client, workers, token, BROKER_AUDIENCE).catch((error: unknown) => {
        log(`a token's review: ${errorMessage(error)}`);
        throw new CordonError(NO_API, { remedy: "Try again.", code: "unavailable" });
      }),
  };
  const release = (): Promise<void> => {
    pods.close();
    client.close();
    return store.close();
  };
  try {
    await store.start({
      held: () => [...links].flatMap(({ opened }) => opened?.tenure ?? []),
      lost: (session) => [...links].find(({ opened }) => opened?.tenure.session === session)?.end(REPLACED),
    });
    // The store logs its failures, and the next list makes up for them.
    await pods.start({
      held: () => [...links].flatMap(({ opened }) => opened?.pod ?? []),
      gone(uid: string): void {
        for (const link of links) if (link.opened?.pod === uid) link.end(POD_GONE);
        store.forget(uid).catch(() => {});
      },
      listed: (uids) => void store.forgetAllBut(workers.namespace, uids).catch(() => {}),
    });
    const listener = await listenForReplicas(settings, {
      log,
      whyNotReady: () => (store.isReachable ? (pods.isWatching ? undefined : NO_API) : NO_DATABASE),
      onReplica(socket): void {
        const link = new ServedLink(socket, shared);
        links.add(link);
        socket.once("close", () => links.delete(link));
      },
    });
    return {
      port: listener.port,
      close(): Promise<void> {
        listener.close();
        for (const link of links) link.end("The broker is stopping.");
        return release();
      },
    };
  } catch (error) {
    await release();
    throw error;
  }
}
