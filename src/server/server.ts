import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { CordonError, errorMessage } from "../core/errors.ts";
import type { HostContext } from "../core/host-context.ts";
import { tryLock, unlock } from "../core/lock.ts";
import type { Log } from "../core/log.ts";
import { type Undo, undoAll } from "../core/undo.ts";
import { pause, pollFor } from "../core/wait.ts";
import { hostSigner } from "../record/keys.ts";
import { RunStore } from "../run/store.ts";
import { createApp, PROBES } from "./app.ts";
import { Authenticator } from "./auth/authenticator.ts";
import type { Settings } from "./config/settings.ts";
import { type Listener, type ListenOptions, listen } from "./listen/listener.ts";
import { Metrics } from "./metrics.ts";
import type { Replica } from "./replica/replica.ts";
import { openStore } from "./store/open.ts";
import type { PostgresStore } from "./store/postgres/index.ts";
import type { Store } from "./store/store.ts";
import { Tenant } from "./tenant/tenant.ts";

/** For callers to fetch what their last commands printed, and for responses that are under way. */
const LAST_READS_MS = 500;
const LAST_RESPONSES_MS = 2000;

export interface RunningServer {
  url: string;
  store: Store;
  /** Reads the certificate and key again. */
  renewTls(): void;
  /** Lets running commands finish for as long as the settings say, or until `hurry`, and then stops every sandbox. */
  close(hurry?: AbortSignal): Promise<void>;
}

export async function startServer(host: HostContext, settings: Settings, log: Log): Promise<RunningServer> {
  const tls = readTls(settings);
  const lock = lockFolder(host, settings);
  const undo: Undo = [() => unlock(lock)];
  const release = (): Promise<void> => undoAll(undo);
  try {
    hostSigner(host);
    const store = await openStore(settings, log);
    undo.push(() => store.close());
    const issuers =
      settings.issuers.length > 0 ? new (await import("./auth/oidc.ts")).Issuers(settings.issuers, log) : undefined;
    const replica =
      settings.cluster &&
      (await (await import("./replica/replica.ts")).Replica.open(settings, store as PostgresStore, log));
    undo.push(() => replica?.close());
    const [services, tenants] = [{ store, metrics: new Metrics(), log, replica }, new Map<string, Tenant>()];
    let closed: Promise<void> | undefined;
    const authenticator = new Authenticator(store, issuers);
    const parts = { ...services, settings, tenants, authenticator, isDraining: () => closed !== undefined };
    const app = createApp(parts);
    await replica?.start(host, settings, createApp({ ...parts, isForPeers: true }).fetch);
    const { address, plainHttp, urls, listenLimits: limits } = settings;
    const listener = await listen({ address, tls, plainHttp, urls, limits, probes: PROBES, fetch: app.fetch });
    // Only now, since each starts its warm pool. No request is read before this turn ends.
    for (const [name, tenant] of settings.tenants) tenants.set(name, new Tenant(tenant, services));
    return {
      url: listener.url,
      store,
      renewTls(): void {
        const renewed = readTls(settings);
        if (renewed) listener.setTls(renewed);
        replica?.renewTls();
      },
      close: (hurry) =>
        (closed ??= shutDown([...tenants.values()], listener, replica, settings.shutdown, hurry).finally(release)),
    };
  } catch (error) {
    await release();
    throw error;
  }
}

/** The listener stays open meanwhile: a command may be waiting for an approval, and its caller for the result. */
async function shutDown(
  tenants: Tenant[],
  listener: Listener,
  replica: Replica | undefined,
  patience: number,
  hurry?: AbortSignal,
): Promise<void> {
  const isBusy = (): boolean => !hurry?.aborted && tenants.some(({ commands }) => commands > 0);
  for (const tenant of tenants) tenant.drain();
  replica?.drain();
  if (isBusy()) {
    await pollFor(() => !isBusy(), patience);
    if (!hurry?.aborted) await pause(LAST_READS_MS);
  }
  await replica?.handOverAll();
  await Promise.all(tenants.map((tenant) => tenant.stopAll()));
  await listener.close(LAST_RESPONSES_MS);
  await Promise.all(tenants.map(({ driver }) => driver.close()));
}

/** Two servers in one folder would each count half of a quota. */
function lockFolder(host: HostContext, { folder }: Settings): string {
  const lock = join(folder, "server.lock");
  new RunStore(host.stateDir).prepare();
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  if (tryLock(lock)) return lock;
  throw new CordonError(`Another server is using ${folder}.`, {
    remedy: "Stop it, or set CORDON_HOME to another folder.",
  });
}

function readTls({ tls }: Settings): ListenOptions["tls"] {
  try {
    return tls && { cert: readFileSync(tls.cert), key: readFileSync(tls.key) };
  } catch (cause) {
    throw new CordonError(`Cannot read the files under tls: ${errorMessage(cause)}`, {
      remedy: "Check the paths and their permissions.",
      cause,
    });
  }
}
