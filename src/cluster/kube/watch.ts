import { setTimeout as sleep } from "node:timers/promises";
import { pauseAfter } from "../back-off.ts";
import { hasStatus, type KubeClient, KubeError } from "./client.ts";
import type { KubeObject } from "./objects.ts";

/** The server ends each watch after this. One that outlasts it has lost its connection without a word. */
const WATCH_SECONDS = 120;
const OVERDUE_SECONDS = 15;

export interface Watcher<T> {
  /** An object is new or has changed. */
  changed(object: T): void;
  /** `last` is missing if the object went while the watch was away. */
  removed(uid: string, last?: T): void;
  /** Hears the first failure of a series, after which changes can go unseen. The watch goes on by itself. */
  failed?(error: unknown): void;
}

type WatchEvent<T> =
  | { type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK"; object: T }
  | { type: "ERROR"; object: { code: number; message: string; reason?: string } };

/** Tells of a collection's objects, and then of each change. Resolves after the first list, to what stops it. */
export async function watchObjects<T extends KubeObject>(
  client: KubeClient,
  path: string,
  query: Record<string, string>,
  watcher: Watcher<T>,
): Promise<() => void> {
  const versions = new Map<string, string>();
  let [isStopped, isReported, failures] = [false, false, 0];
  let current = new AbortController();
  /** Undefined once it has expired. */
  let version: string | undefined;

  const change = (object: T): void => {
    const { uid, resourceVersion } = object.metadata;
    if (versions.get(uid) === resourceVersion) return;
    versions.set(uid, resourceVersion);
    watcher.changed(object);
  };
  const remove = (uid: string, last?: T): void => {
    if (versions.delete(uid)) watcher.removed(uid, last);
  };
  const list = async (): Promise<string> => {
    const listing = await client.list<T>(path, query);
    if (isStopped) return listing.version;
    const present = new Set(listing.items.map(({ metadata }) => metadata.uid));
    for (const uid of versions.keys()) if (!present.has(uid)) remove(uid);
    listing.items.forEach(change);
    return listing.version;
  };
  const follow = async (resourceVersion: string): Promise<void> => {
    const options = { watch: "true", allowWatchBookmarks: "true", timeoutSeconds: `${WATCH_SECONDS}`, resourceVersion };
    const response = await client.openWatch(`${path}?${new URLSearchParams({ ...query, ...options })}`, current.signal);
    for await (const line of linesOf(response.setEncoding("utf8"))) {
      const { type, object }: WatchEvent<T> = JSON.parse(line);
      if (type === "ERROR") throw new KubeError(object.code, `The cluster says: ${object.message}`, object.reason);
      if (type === "DELETED") remove(object.metadata.uid, object);
      else if (type !== "BOOKMARK") change(object);
      [version, isReported, failures] = [object.metadata.resourceVersion, false, 0];
    }
    [isReported, failures] = [false, 0];
  };
  const keepUp = async (): Promise<void> => {
    while (!isStopped) {
      current = new AbortController();
      const overdue = setTimeout(() => current.abort(), 1000 * (WATCH_SECONDS + OVERDUE_SECONDS)).unref();
      let retryAfterMs = 0;
      try {
        version ??= await list();
        await follow(version);
      } catch (error) {
        // To a watch, 504 is a version that is too new, as after etcd was restored. A list that gets it has failed.
        if (version !== undefined && hasStatus(error, 410, 504)) version = undefined;
        else if (!isReported && !isStopped) {
          isReported = true;
          watcher.failed?.(error);
        }
        if (error instanceof KubeError) retryAfterMs = error.retryAfterMs;
        failures++;
      }
      clearTimeout(overdue);
      await sleep(Math.max(retryAfterMs, pauseAfter(failures)), undefined, { ref: false });
    }
  };

  version = await list();
  void keepUp();
  return () => {
    isStopped = true;
    current.abort();
  };
}

/** Whole lines only: a connection can end in the middle of one. */
export async function* linesOf(chunks: AsyncIterable<string> | Iterable<string>): AsyncGenerator<string> {
  let rest = "";
  for await (const chunk of chunks) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop() as string;
    yield* lines.filter(Boolean);
  }
}
