// The calls that move a stream, for a run of this process or of another.
import { watch } from "node:fs";
import type { Duplex } from "node:stream";
import { errorCode } from "../../core/errors.ts";
import type { RecordedEvent } from "../../core/event.ts";
import type { HostContext } from "../../core/host-context.ts";
import { streamInRun } from "../../run/control/client.ts";
import { readEvents, stateOf } from "../../run/events.ts";
import type { SelectedRun } from "../../run/select.ts";
import type { FileRequest } from "../../run/services/file-calls.ts";
import { piecesIn } from "../../run/services/output-log.ts";
import { feed } from "../../sandbox/protocol/file-job.ts";
import type { EventQuery, OutputChunk } from "../driver.ts";
import { SandboxError } from "../errors.ts";
import type { Runs } from "./runs.ts";

/** A supervisor that is killed changes no file. */
const LONGEST_WAIT_MS = 250;
const INPUT_AT_A_TIME = 1024 * 1024;

export async function* commandOutput(
  runs: Runs,
  id: string,
  command: string,
  signal?: AbortSignal,
): AsyncGenerator<OutputChunk> {
  const selected = runs.find(id);
  for (let offset = 0; ; ) {
    signal?.throwIfAborted();
    const { base64, isCut } = await runs.askCommand(selected, { ask: "output", command, offset }, signal);
    const { pieces, length } = piecesIn(Buffer.from(base64, "base64"));
    yield* pieces;
    offset += length;
    if (length > 0) continue;
    if (!isCut) return;
    const remedy = "Have the command write to a file, and read that.";
    throw new SandboxError("too_large", "The rest of the output was not kept: a command may have 64 MiB.", { remedy });
  }
}

export async function writeStdin(
  runs: Runs,
  id: string,
  command: string,
  data: Uint8Array,
  options: { end?: boolean; signal?: AbortSignal },
): Promise<void> {
  const [selected, bytes] = [runs.find(id), Buffer.from(data.buffer, data.byteOffset, data.length)];
  for (let start = 0; start === 0 || start < bytes.length; start += INPUT_AT_A_TIME) {
    const base64 = bytes.toString("base64", start, start + INPUT_AT_A_TIME);
    const end = options.end && start + INPUT_AT_A_TIME >= bytes.length;
    await runs.askCommand(selected, { ask: "stdin", command, base64, end }, options.signal);
  }
}

export async function readFile(
  runs: Runs,
  selected: SelectedRun,
  request: FileRequest,
  signal?: AbortSignal,
): Promise<AsyncIterable<Uint8Array>> {
  const own = runs.own(selected);
  if (own) return (await own.services()).files.read(request, signal);
  return openStream(runs, selected, { ask: "read", ...request }, signal).then((stream) => stream.end());
}

export async function writeFile(
  runs: Runs,
  selected: SelectedRun,
  request: FileRequest,
  content: Uint8Array | AsyncIterable<Uint8Array>,
  signal?: AbortSignal,
): Promise<void> {
  const input = content instanceof Uint8Array || typeof content === "string" ? [content] : content;
  const own = runs.own(selected);
  if (own) return (await own.services()).files.write(request, input, signal);
  const job = await streamInRun(runs.host, selected, { ask: "write", ...request }, signal);
  signal?.addEventListener("abort", job.close);
  try {
    await feed(job, input);
  } finally {
    signal?.removeEventListener("abort", job.close);
    job.close();
  }
}

export async function dial(runs: Runs, selected: SelectedRun, port: number, signal?: AbortSignal): Promise<Duplex> {
  try {
    return await (runs.own(selected)?.parts.container.dial(port) ??
      openStream(runs, selected, { ask: "dial", port }, signal));
  } catch (error) {
    if (!["ECONNREFUSED", "EADDRNOTAVAIL", "EAFNOSUPPORT"].includes(errorCode(error) ?? "")) throw error;
    throw new SandboxError("unavailable", `Nothing listens on port ${port} inside.`, { field: "port", cause: error });
  }
}

async function openStream(
  runs: Runs,
  selected: SelectedRun,
  request: Parameters<typeof streamInRun>[2],
  signal?: AbortSignal,
): Promise<Duplex> {
  const { stream, done, close } = await streamInRun(runs.host, selected, request, signal);
  const abort = (): void => void stream.destroy(signal?.reason);
  signal?.addEventListener("abort", abort);
  stream.once("close", () => {
    signal?.removeEventListener("abort", abort);
    close();
  });
  await done.catch((error: unknown) => {
    stream.destroy();
    throw error;
  });
  return stream;
}

export async function* events(runs: Runs, id: string, query: EventQuery): AsyncGenerator<RecordedEvent> {
  const { after = 0, follow, approver, signal } = query;
  const selected = runs.find(id);
  const isGrowing = (): boolean => Boolean(follow) && stateOf(runs.host, selected) === "running";
  const changes = isGrowing() ? watchFolder(selected.folder, runs.host, signal) : undefined;
  let leave: (() => void) | undefined;
  try {
    if (changes && approver) leave = await attend(runs, selected, signal);
    // A line's number is its `seq`.
    for await (const event of readEvents(selected, { skip: after, isGrowing, wait: changes?.next })) {
      signal?.throwIfAborted();
      yield event;
    }
  } finally {
    changes?.close();
    leave?.();
  }
}

/** Resolves to what ends it. */
async function attend(runs: Runs, selected: SelectedRun, signal?: AbortSignal): Promise<(() => void) | undefined> {
  const actions = runs.live.get(selected.run.id)?.run.parts.actions;
  if (actions) {
    actions.approvers++;
    return () => actions.approvers--;
  }
  // A run that has just ended has no asks left.
  const stream = await openStream(runs, selected, { ask: "attend" }, signal).catch(() => undefined);
  return () => stream?.destroy();
}

function watchFolder(
  folder: string,
  { isBackground }: HostContext,
  signal?: AbortSignal,
): { next(): Promise<void>; close(): void } {
  let hasChanged = false;
  let wake = (): void => {};
  const changed = (): void => {
    hasChanged = true;
    wake();
  };
  let watcher: ReturnType<typeof watch> | undefined;
  try {
    watcher = watch(folder, { persistent: false }, changed).on("error", () => {});
  } catch {
    // The machine allows no more watches, so events come a little later.
  }
  signal?.addEventListener("abort", changed);
  return {
    async next(): Promise<void> {
      let timer: NodeJS.Timeout | undefined;
      if (!hasChanged) {
        await new Promise<void>((resolve) => {
          wake = resolve;
          timer = setTimeout(resolve, LONGEST_WAIT_MS);
          if (isBackground) timer.unref();
        });
      }
      clearTimeout(timer);
      hasChanged = false;
      signal?.throwIfAborted();
    },
    close(): void {
      watcher?.close();
      signal?.removeEventListener("abort", changed);
    },
  };
}
