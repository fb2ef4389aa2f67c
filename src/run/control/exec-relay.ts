import { constants } from "node:os";
import type { Readable } from "node:stream";
import type { Channel } from "../../sandbox/protocol/channel.ts";
import type { ChannelStream } from "../../sandbox/protocol/channel-stream.ts";
import { type FieldReader, Frame } from "../../sandbox/protocol/frames.ts";
import { signalName } from "../../sandbox/protocol/remote-process.ts";
import type { SandboxProcess } from "../../sandbox/sandbox.ts";
import { sendFailure } from "./requests.ts";

/** Stands between a process inside and the `cordon exec` that asked for it, as init would. */
export class ExecRelay {
  readonly finished: Promise<void>;
  private readonly child: SandboxProcess;

  /** `fields` holds the ids of the other command's stdin, stdout and stderr. */
  constructor(channel: Channel, id: number, fields: FieldReader, child: SandboxProcess) {
    this.child = child;
    const [input, output, errors] = [fields.number(), fields.number(), fields.number()];
    const streams = new Map<number, ChannelStream>();
    const open = (streamId: number): ChannelStream => {
      const isOutput = streamId === output || streamId === errors;
      const direction = streamId !== input ? "write" : isOutput ? "both" : "read";
      const stream = streams.get(streamId) ?? channel.openStream(direction, streamId);
      streams.set(streamId, stream);
      return stream;
    };
    open(input).pipe(child.stdin);
    const copies = [copy(child.stdout, open(output))];
    if (errors !== output) copies.push(copy(child.stderr, open(errors)));
    child.onSuspended = () => channel.send(Frame.suspended, id);
    this.finished = this.report(channel, id, copies).catch((error: unknown) => sendFailure(channel, id, error));
  }

  receive(type: number, fields: FieldReader): void {
    if (type === Frame.resize) this.child.resize({ rows: fields.number(), columns: fields.number() });
    if (type !== Frame.signal) return;
    const name = signalName(fields.number());
    if (name) this.child.signal(name, fields.number() === 1 ? "group" : "process");
  }

  /** The other command has gone, as a terminal that is closed. */
  hangUp(): void {
    this.child.signal("SIGHUP", "group");
  }

  private async report(channel: Channel, id: number, copies: Promise<void>[]): Promise<void> {
    channel.send(Frame.ok, id, [await this.child.started]);
    const { exitCode, signal } = await this.child.exited;
    await Promise.all(copies);
    channel.send(Frame.exit, id, signal ? [0, constants.signals[signal]] : [exitCode, 0]);
    await channel.flushed();
  }
}

function copy(from: Readable, to: ChannelStream): Promise<void> {
  return new Promise((resolve) => {
    from.on("error", () => to.destroy()).pipe(to);
    to.on("finish", resolve).on("close", () => {
      from.destroy();
      resolve();
    });
  });
}
