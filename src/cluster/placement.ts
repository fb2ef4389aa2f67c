// Where a driver gets its sandboxes from on a cluster. The types that a run needs lie in the sandbox layer.
import type { PodIdentity, WorkerLink } from "../sandbox/pod/worker.ts";

export { type TakeoverFiles, takeoverFiles } from "../run/pod/files.ts";
export type { PodOptions } from "../run/pod/run-pod.ts";
export { podLimits } from "../sandbox/pod/pod-limits.ts";
export type { Placement, PodFacts, PodIdentity, Worker, WorkerLink, WorkerRequest } from "../sandbox/pod/worker.ts";

export const REPLICA_AUDIENCE = "cordon-replica";
export const BROKER_AUDIENCE = "cordon-broker";

/**
 * Resolves to the worker Pod that a token is bound to, or to undefined for any other token. Rejects if the cluster
 * cannot say. The worker dials again after either.
 */
export type VerifyToken = (token: string, audience: string) => Promise<PodIdentity | undefined>;

/** A worker whose token is good. Whoever hears of it keeps its link, or redirects, dismisses or drops it. */
export interface Arrival {
  pod: PodIdentity;
  link: WorkerLink;
  /** Set if it has served a run, so it must never get another. This is its own word: `resume` checks the Pod. */
  serves?: { run: string; tenant: string };
}

/** For `listenForWorkers` of `worker-port/listener.ts`. */
export interface WorkerListenerOptions {
  host: string;
  port: number;
  /** PEM. */
  tls: { key: string | Buffer; cert: string | Buffer };
  verify: VerifyToken;
  /** If it fails, the link is dropped. */
  onArrival(arrival: Arrival): void | Promise<void>;
  /** Hears why a dialler was turned away. */
  onRefusal?(reason: string): void;
  /** A worker is asked every 2 ticks, and given up after 10. Left out: 1000. */
  tickMs?: number;
}

export interface WorkerListener {
  port: number;
  /** For new connections. */
  setCertificate(tls: WorkerListenerOptions["tls"]): void;
  /** Drops every link, so the workers dial again. */
  close(): Promise<void>;
}
