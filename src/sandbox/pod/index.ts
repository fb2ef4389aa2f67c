import { freeSpace } from "../../core/files.ts";
import { toJsonWithBytes } from "../../core/json-bytes.ts";
import { DEFAULT_SHARE_OF_FREE_SPACE, type LimitName, type Limits } from "../../core/limits.ts";
import type { VmPolicy } from "../../core/policy.ts";
import type { Stage } from "../../core/tree.ts";
import { presentationOf } from "../container/environment.ts";
import type { LayoutOptions } from "../container/layout.ts";
import { stagedFiles } from "../container/staged-files.ts";
import type { Channel } from "../protocol/channel.ts";
import { feed, startFileJob } from "../protocol/file-job.ts";
import { type Field, type FieldReader, Frame } from "../protocol/frames.ts";
import { EXPORT_SLACK } from "../protocol/init-client.ts";
import { startRemoteSensor } from "../protocol/remote-sensor.ts";
import { encodeTree } from "../protocol/tree-stream.ts";
import type { Sandbox } from "../sandbox.ts";
import { LARGEST_BUILT, readBuilt } from "./built.ts";
import { checkPodLimits, podEnforcement } from "./enforcement.ts";
import { folderEntries } from "./folder-entries.ts";
import type { PodLink } from "./link.ts";
import { IMAGE_TREE, type Order } from "./messages.ts";
import { vmMemoryIn } from "./pod-limits.ts";
import type { PodFacts } from "./worker.ts";

export interface PodSandboxOptions extends LayoutOptions {
  link: PodLink;
  pod: PodFacts;
  run: string;
  tenant: string;
  limits: Limits;
  /** Set if the policy asks for a VM. */
  vm?: VmPolicy;
  /** The worker has the files already, and what was written since. */
  isResumed: boolean;
}

/** Starts a sandbox on a worker, which shares no files with this machine. Its `stop` dismisses the worker. */
export async function startPodSandbox(options: PodSandboxOptions): Promise<Sandbox> {
  const { link, pod, stages, image, tools, limits } = options;
  const { init } = link;
  const { channel } = init;
  const order = orderOf(options);
  if (!order.vm) checkPodLimits(pod, limits);
  const room = freeSpace(options.host.stateDir) * DEFAULT_SHARE_OF_FREE_SPACE;
  link.allowExports(Math.min(room, (limits.disk ?? pod.limits.disk ?? room) + EXPORT_SLACK));

  const assigned = ask(channel, "take the run", Frame.assign, [options.run, options.tenant, options.isResumed]);
  const trees = [...stages, ...(image && !pod.imageVolume ? [{ name: IMAGE_TREE, path: image.root, mask: [] }] : [])];
  await Promise.all([assigned, ...(options.isResumed ? [] : trees).map((tree) => sendTree(channel, tree))]);
  const { built, enforced } = await ask(
    channel,
    "build the sandbox",
    Frame.build,
    [toJsonWithBytes(order)],
    (fields) => {
      const built = readBuilt(fields.text(LARGEST_BUILT));
      return { built, enforced: podEnforcement(pod, order, built) };
    },
  );

  const env = { ...built.env, ...tools.env };
  const [rlimit, toolRlimit] = built.rlimits;
  const apart = new Map(built.apart);
  const toolContainer = (): ReturnType<Sandbox["createContainer"]> => init.createContainer({}, toolRlimit);
  const struckOf = (fields: FieldReader): LimitName[] =>
    (["disk", "memory", "processes"] as const).filter(() => fields.number(1) === 1);
  return {
    enforced,
    env,
    plainEnv: built.env,
    ready: Promise.resolve(built.notes),
    files: stagedFiles(init, stages, { ...env, PATH: built.toolPath }, toolContainer, built.generation),
    startSensor: (request) => startRemoteSensor(channel, request),
    createContainer: (container) => init.createContainer(container, rlimit, apart),
    measureDisk: async () =>
      limits.disk === undefined ? 0 : ask(channel, "measure its files", Frame.usage, [], (fields) => fields.number()),
    limitsStruck: () => ask(channel, "answer", Frame.status, [], struckOf).catch(() => []),
    relaxLimits: () => channel.send(Frame.relax, 0),
    // They go with the worker.
    discardFiles: async () => {},
    async stop(): Promise<void> {
      link.dismiss("The run has ended.");
      await link.closed;
    },
  };
}

function orderOf({ host, pod, image, ...options }: PodSandboxOptions): Order {
  const { mounts, links, ownFiles, limits } = options;
  const vm = pod.runtimeClass?.isVm ? undefined : options.vm;
  const memory = limits.memory ?? (vm && pod.limits.memory && vmMemoryIn(pod.limits.memory));
  return {
    user: host.user,
    home: host.home,
    presentation: presentationOf(host),
    homeFiles: options.tools.homeFiles,
    stages: options.stages.map(({ name, path }) => ({ name, path })),
    image: image && { env: image.env, volume: pod.imageVolume },
    // A server's layout also holds its variables, which only its own process is to get.
    apart: options.apart?.map(({ name, homeFiles, original }) => ({ name, homeFiles, original })),
    mounts,
    links,
    ownFiles,
    limits: { ...limits, memory },
    vm,
  };
}

/** An answer that `read` throws at ends the link. */
async function ask<T = void>(
  channel: Channel,
  what: string,
  type: number,
  fields: Field[],
  read?: (answer: FieldReader) => T,
): Promise<T> {
  const answer = await channel.expect(channel.request(type, fields), what);
  try {
    return read?.(answer) as T;
  } catch (breach) {
    channel.refuse(breach as Error);
    throw await new Promise((resolve) => channel.watch(resolve));
  }
}

function sendTree(channel: Channel, { name, path, source, mask }: Omit<Stage, "writable">): Promise<void> {
  const stream = channel.openStream("write");
  const job = startFileJob(channel, stream, Frame.tree, [stream.id, name]);
  return feed(job, inChunks(encodeTree(folderEntries(source ?? path, mask))));
}

const FULL_CHUNK = 64 * 1024;

/** A frame for each header and small file would cost more than the files do. */
async function* inChunks(parts: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let [held, size]: [Buffer[], number] = [[], 0];
  for await (const part of parts) {
    held.push(part);
    size += part.length;
    if (size < FULL_CHUNK) continue;
    yield Buffer.concat(held);
    [held, size] = [[], 0];
  }
  if (size > 0) yield Buffer.concat(held);
}
