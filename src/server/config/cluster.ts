import { isIP } from "node:net";
import type { WorkersDocument } from "../../cluster/kube/settings.ts";
import { type Address, parseAddress } from "../../core/address.ts";
import type { HostContext } from "../../core/host-context.ts";
import { placeOf } from "../../policy/document.ts";
import { at } from "../../policy/problems.ts";
import type { ConfigSource } from "./parse.ts";
import { fault, pathAt, timeAt } from "./values.ts";

const SHORTEST_LEASE_MS = 1000;

export interface ClusterSettings {
  /** This replica's IP address. */
  host: string;
  workerPort: number;
  peerPort: number;
  /** Paths, and the name in every replica's certificate. */
  tls: { cert: string; key: string; ca: string; name: string };
  broker?: Address & { name: string };
  /** A folder. */
  serviceAccount?: string;
  workers: WorkersDocument;
  /** Milliseconds. */
  lease: number;
  takeover: number;
}

export function readCluster(source: ConfigSource, host: HostContext, database?: string): ClusterSettings | undefined {
  const { cluster, capabilities = {}, mcp = {} } = source.document;
  if (!cluster) return undefined;
  const { address, tls, broker, service_account: account } = cluster;
  const path = (entry: string): string => pathAt(source, entry, host.home);
  if (database === undefined) throw fault(source, "cluster", "Replicas need Postgres.", "Set database.");
  if (!host.env.CORDON_SIGNING_KEY)
    throw fault(source, "cluster", "Replicas sign with one key.", "Set CORDON_SIGNING_KEY to its file.");
  if (!broker && (Object.keys(capabilities).length > 0 || Object.values(mcp).some(({ credential }) => credential)))
    throw fault(source, "cluster", "Only the broker reads credentials.", "Set cluster.broker, or offer no credential.");
  const own = typeof address === "string" ? address : (host.env[address.env] ?? "");
  if (isIP(own) === 0 || /^[0.:]+$/.test(own))
    throw fault(source, "cluster.address", "This is not one machine's IP address.", "Give the Pod's status.podIP.");
  const lease = timeAt(source, "cluster.lease", cluster.lease ?? "15s");
  if (lease < SHORTEST_LEASE_MS) throw fault(source, "cluster.lease", "This is too short.", "Use at least 1s.");
  const dialled = broker && at(placeOf(source, "cluster.broker.address"), () => parseAddress(broker.address));
  return {
    host: own,
    workerPort: cluster.worker_port ?? 7411,
    peerPort: cluster.peer_port ?? 7412,
    tls: { cert: path(tls.cert), key: path(tls.key), ca: path(tls.ca), name: tls.name },
    broker: dialled && { ...dialled, name: broker?.name ?? dialled.host },
    serviceAccount: account && path(account),
    workers: cluster.workers,
    lease,
    takeover: timeAt(source, "cluster.takeover", cluster.takeover ?? "5m"),
  };
}
