import { connect, type Socket } from "node:net";
import { CordonError } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { pause } from "../../core/wait.ts";
import { Channel } from "../../sandbox/protocol/channel.ts";
import { Frame } from "../../sandbox/protocol/frames.ts";
import { startRemoteProcess } from "../../sandbox/protocol/remote-process.ts";
import type { FileJob, SandboxProcess } from "../../sandbox/sandbox.ts";
import type { Command } from "../run.ts";
import type { SelectedRun } from "../select.ts";
import { RunStore, runState } from "../store.ts";
import {
  type ControlAnswers,
  type ControlRequest,
  controlAddress,
  LARGEST_REQUEST,
  type Question,
  readFailure,
  type StreamRequest,
} from "./requests.ts";

class RunEnded extends CordonError {}

export class RunNotListening extends CordonError {}

export function isRunning(host: HostContext, id: string): boolean {
  const run = new RunStore(host.stateDir).read(id);
  return run !== undefined && runState(run) === "running";
}

export function notRunning({ run }: SelectedRun): CordonError {
  return new CordonError(`Run ${run.name ?? run.id} is not running.`, {
    remedy: `Go on from its files with: cordon run --from ${run.id} -- COMMAND`,
    code: "not_running",
  });
}

function tryConnect(runFolder: string): Promise<Socket | undefined> {
  const address = controlAddress(runFolder);
  return new Promise<Socket | undefined>((resolve) => {
    const socket = connect(address.path, () => resolve(socket)).once("error", () => resolve(undefined));
  }).finally(address.release);
}

/** A run does not listen while it starts or ends, so this waits for one or the other. */
async function openChannel(
  host: HostContext,
  { run, folder }: SelectedRun,
  signal?: AbortSignal,
  mayWait: boolean = true,
): Promise<Channel | undefined> {
  while (isRunning(host, run.id)) {
    signal?.throwIfAborted();
    const socket = await tryConnect(folder);
    if (socket)
      return new Channel(socket, {
        largestFrame: LARGEST_REQUEST,
        explain: readFailure,
        lost: () => new RunEnded(`Run ${run.id} has ended.`, { code: "not_running" }),
      });
    if (!mayWait) throw new RunNotListening(`Run ${run.id} is starting or ending.`);
    await pause();
  }
  return undefined;
}

/** Resolves to the run's answer, or to undefined if it is not running. */
export async function askRun<Q extends Question>(
  host: HostContext,
  selected: SelectedRun,
  request: Q,
  signal?: AbortSignal,
): Promise<ControlAnswers[Q["ask"]] | undefined> {
  // Whoever adds to the record holds the run's lock, and the run cannot end without that.
  const mayWait = request.ask !== "record";
  for (;;) {
    const channel = await openChannel(host, selected, signal, mayWait);
    if (!channel) return undefined;
    const abort = (): void => channel.fail(signal?.reason);
    signal?.addEventListener("abort", abort);
    try {
      signal?.throwIfAborted();
      return JSON.parse((await channel.request(Frame.control, [JSON.stringify(request)])).text());
    } catch (error) {
      if (!(error instanceof RunEnded)) throw error;
    } finally {
      signal?.removeEventListener("abort", abort);
      channel.fail(new RunEnded("The request is over."));
    }
  }
}

/** A stream to a live run, and the run's answer to it. `close` ends both. */
export async function streamInRun(
  host: HostContext,
  selected: SelectedRun,
  request: StreamRequest,
  signal?: AbortSignal,
): Promise<FileJob & { close(): void }> {
  const channel = await openChannel(host, selected, signal);
  if (!channel) throw notRunning(selected);
  const stream = channel.openStream("both");
  const done = channel.request(Frame.control, [JSON.stringify(request), stream.id]).then(() => {});
  done.catch(() => {});
  return {
    stream,
    done,
    close: () => void channel.flushed().then(() => channel.fail(new RunEnded("The stream is over."))),
  };
}

export async function execInRun(
  host: HostContext,
  selected: SelectedRun,
  command: Command,
): Promise<{ child: SandboxProcess; disconnect(): void }> {
  const channel = await openChannel(host, selected);
  if (!channel) throw notRunning(selected);
  const request: ControlRequest = { ask: "exec", command };
  const child = startRemoteProcess(channel, command.wiring, Frame.control, ({ stdin, stdout, stderr }) => [
    JSON.stringify(request),
    stdin.id,
    stdout.id,
    stderr.id,
  ]);
  return { child, disconnect: () => channel.fail(new RunEnded("The command is over.")) };
}
