import { join } from "node:path";
import { freeSpace } from "../../core/files.ts";
import { tryLock, unlock } from "../../core/lock.ts";
import { formatSize } from "../../core/units.ts";
import { pollFor } from "../../core/wait.ts";
import { ByteReader } from "./byte-reader.ts";
import type { ImageCache, StoredImage } from "./cache.ts";
import { decompressed } from "./decompress.ts";
import { digestOf, drain, hexOf, verified } from "./digest.ts";
import { FileTree } from "./file-tree.ts";
import { parseConfiguration } from "./manifest.ts";
import { BadImage, ImageProblem } from "./problems.ts";
import { counting, type FoundImage, type Layer } from "./source.ts";
import { readTar } from "./tar.ts";
import type { ImageLimits } from "./types.ts";

const DEFAULT_LIMITS: ImageLimits = { bytes: 32 * 2 ** 30, entries: 1_000_000 };
/** What even the smallest file or folder takes. */
export const DISK_BLOCK = 4096;
const DOWNLOADS_AT_ONCE = 3;
/** Downloads and files each stay within this share of the free space, so together they cannot fill the disk. */
export const SHARE_OF_FREE_SPACE = 0.45;

export interface Job {
  cache: ImageCache;
  drafts: string;
  limits: Partial<ImageLimits>;
  report(text: string): void;
}

export function mostBytes({ drafts, limits }: Job): number {
  return Math.min(limits.bytes ?? DEFAULT_LIMITS.bytes, Math.floor(freeSpace(drafts) * SHARE_OF_FREE_SPACE));
}

/** The image's tree in the cache. Of several processes that need it, one unpacks it and the others wait. */
export async function unpackOnce(found: FoundImage, job: Job): Promise<StoredImage> {
  const { cache } = job;
  // The configuration names each unpacked layer by digest, so its own digest stands for the whole tree.
  const id = hexOf(digestOf(found.configuration));
  const ready = cache.image(id);
  if (ready) return ready;
  const lock = cache.lockPath(id);
  if (!tryLock(lock)) {
    job.report("waiting for another command that prepares it");
    await pollFor(() => tryLock(lock));
  }
  try {
    return cache.image(id) ?? cache.store({ id, ...(await unpack(found, job)) }, job.drafts);
  } finally {
    unlock(lock);
  }
}

async function unpack({ configuration, layers }: FoundImage, job: Job): Promise<Omit<StoredImage, "id">> {
  const { env, diffIds } = parseConfiguration(configuration);
  if (diffIds.length !== layers.length) throw new BadImage("its manifest and its configuration list different layers");
  const most = mostBytes(job);
  const checkSize = (bytes: number): void => {
    if (bytes <= most) return;
    const remedy =
      "An image may take 32 GiB, and 45% of the free space in CORDON_HOME. cordon prune --images frees some.";
    throw new ImageProblem(`it is larger than ${formatSize(most)}`, remedy);
  };
  const total = layers.reduce((sum, { size }) => sum + size, 0);
  checkSize(total);
  await fetchAll(layers, (done) => job.report(`fetching ${formatSize(done)} of ${formatSize(total)}`));

  const root = join(job.drafts, "root");
  const tree = new FileTree(root, job.limits.entries ?? DEFAULT_LIMITS.entries);
  let before = 0;
  for (const [index, layer] of layers.entries()) {
    const bytes = counting(verified(decompressed(layer.open()), { digest: diffIds[index] ?? "" }), (length) => {
      checkSize(before + length);
      job.report(`unpacking layer ${index + 1} of ${layers.length}, ${formatSize(before + length)}`);
    });
    const reader = new ByteReader(bytes);
    try {
      tree.startLayer();
      for await (const entry of readTar(reader)) {
        checkSize(before + entry.offset + entry.size + tree.entries * DISK_BLOCK);
        await tree.add(entry);
      }
      // The digest is compared at the very end.
      await drain(reader.rest());
    } finally {
      await reader.close();
    }
    before += reader.position;
  }
  return { root, env };
}

/** After a failure no new download starts, and those under way end at their next bytes. */
async function fetchAll(layers: Layer[], onBytes: (done: number) => void): Promise<void> {
  const done = layers.map(() => 0);
  const queue = layers.entries();
  const failures: unknown[] = [];
  const work = async (): Promise<void> => {
    for (const [index, layer] of queue) {
      const update = (soFar: number): void => {
        if (failures.length > 0) throw new ImageProblem("another layer failed");
        done[index] = soFar;
        onBytes(done.reduce((sum, bytes) => sum + bytes, 0));
      };
      update(0);
      await layer.fetch(update);
      update(layer.size);
    }
  };
  await Promise.all(Array.from({ length: DOWNLOADS_AT_ONCE }, () => work().catch((error) => failures.push(error))));
  if (failures.length > 0) throw failures[0];
}
