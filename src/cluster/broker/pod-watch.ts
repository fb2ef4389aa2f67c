import { setTimeout as sleep } from "node:timers/promises";
import { deferred } from "../../core/deferred.ts";
import { CordonError, errorMessage } from "../../core/errors.ts";
import type { Log } from "../../core/log.ts";
import { pauseAfter } from "../back-off.ts";
import type { KubeClient } from "../kube/client.ts";
import { RUN } from "../kube/labels.ts";
import { corePath, hasEnded, type Pod } from "../kube/objects.ts";
import { watchObjects } from "../kube/watch.ts";

/** A watch that was only cut is back sooner. */
const RETURN_MS = 1000;
/** Longer than it takes from a Pod's check to its run's opening. */
const REMEMBERED_MS = 60_000;
export const NO_API = "The broker cannot reach the cluster's API server, so it cannot tell that this Pod still exists.";

export interface PodWatcher {
  /** The uids of the Pods that have runs here. */
  held(): string[];
  gone(uid: string): void;
  /** All the Pods that serve a run. */
  listed(uids: string[]): void;
}

/** One watch over the Pods that serve runs, however many those are. */
export class PodWatch {
  private readonly client: KubeClient;
  private readonly namespace: string;
  private readonly log: Log;
  private readonly justGone = new Set<string>();
  private stop: (() => void) | undefined;
  private back = deferred<void>();
  private isClosed = false;

  constructor(client: KubeClient, namespace: string, log: Log) {
    this.client = client;
    this.namespace = namespace;
    this.log = log;
  }

  get isWatching(): boolean {
    return this.stop !== undefined;
  }

  hasJustGone(uid: string): boolean {
    return this.justGone.has(uid);
  }

  /** Rejects if a Pod could have gone unseen. */
  async watching(): Promise<void> {
    if (!this.isWatching) await Promise.race([this.back.promise, sleep(RETURN_MS, undefined, { ref: false })]);
    if (!this.isWatching) throw new CordonError(NO_API, { remedy: "Try again.", code: "unavailable" });
  }

  async start(watcher: PodWatcher): Promise<void> {
    const [held, live] = [watcher.held(), new Set<string>()];
    const gone = (uid: string): void => {
      live.delete(uid);
      if (this.justGone.has(uid)) return;
      this.justGone.add(uid);
      setTimeout(() => this.justGone.delete(uid), REMEMBERED_MS).unref();
      watcher.gone(uid);
    };
    const stop = await watchObjects<Pod>(
      this.client,
      corePath(this.namespace, "pods"),
      { labelSelector: RUN },
      {
        changed: (pod) =>
          pod.metadata.deletionTimestamp || hasEnded(pod) ? gone(pod.metadata.uid) : void live.add(pod.metadata.uid),
        removed: gone,
        failed: (error) => void this.restart(watcher, error),
      },
    );
    if (this.isClosed) return stop();
    for (const uid of held) if (!live.has(uid)) gone(uid);
    watcher.listed([...live]);
    this.stop = stop;
    this.back.resolve();
  }

  close(): void {
    this.isClosed = true;
    this.stop?.();
  }

  /** The watch would go on by itself, but would not say when it has caught up. */
  private async restart(watcher: PodWatcher, error: unknown): Promise<void> {
    this.log(`the watch of Pods: ${errorMessage(error)}`);
    this.stop?.();
    [this.stop, this.back] = [undefined, deferred<void>()];
    for (let tries = 0; !this.isClosed && !this.isWatching; tries++) {
      await sleep(pauseAfter(tries), undefined, { ref: false });
      await this.start(watcher).catch(() => {});
    }
  }
}
