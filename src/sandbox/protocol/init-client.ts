import type { Duplex } from "node:stream";
import { CordonError } from "../../core/errors.ts";
import { pathToBytes } from "../../core/path-bytes.ts";
import type { TreeEntry } from "../../core/tree.ts";
import type { Container, ContainerOptions, FileJob } from "../sandbox.ts";
import { Channel, type ChannelOptions } from "./channel.ts";
import { feed, outputOf, startFileJob } from "./file-job.ts";
import { type Field, type FieldReader, Frame, LARGEST_ERRNO, LARGEST_PID, listField } from "./frames.ts";
import { RemoteContainer } from "./remote-container.ts";
import { decodeTree, encodeTree } from "./tree-stream.ts";

/** What an export may send beyond the bytes on disk, which holes and hard links would multiply without end. */
export const EXPORT_SLACK = 4 * 1024 ** 3;

/** A command line can have 2 MiB. */
const LARGEST_FRAME = 4 * 1024 * 1024;
const STAMPS_IN_A_FRAME = 4000;
const LONGEST_STEP = 1024;
const LONGEST_PATH = 8192;
/** Init keeps to half of this, but a stream that it has closed can linger here. */
const MOST_CONNECTIONS = 8192;
const MOST_HELD_CALLS = 8192;
const MOST_HELD_BYTES = 128 * 1024 * 1024;
/** Each has a pointer within the command line's 2 MiB. */
const MOST_ARGUMENTS = 256 * 1024;
/** What a string in a list costs here, beside its text. */
const BYTES_FOR_AN_ARGUMENT = 32;
const TOO_MANY_HELD = "cordon: too many programs are waiting to be judged\n";

export type InitOptions = Partial<Pick<ChannelOptions, "lost" | "unclaimed" | "warden" | "firstId">>;

/** Speaks to a sandbox's init over any byte stream. */
export class InitClient {
  readonly channel: Channel;
  private readonly containers = new Map<number, RemoteContainer>();
  private readonly heldCalls = new Map<number, AbortController>();
  private heldBytes = 0;

  constructor(transport: Duplex, explain: (errno: number, step: string) => Error, options: InitOptions = {}) {
    this.channel = new Channel(transport, {
      largestFrame: LARGEST_FRAME,
      explain: (fields) => explain(fields.number(LARGEST_ERRNO), fields.text(LONGEST_STEP)),
      lost: options.lost ?? (() => new CordonError("The sandbox ended unexpectedly.")),
      warden: options.warden,
      firstId: options.firstId,
      unclaimed: (type, id, fields) => {
        if (type === Frame.connection) this.accept(id, fields);
        else if (type === Frame.exec) this.judgeExec(id, fields);
        else if (type === Frame.execWithdrawn) this.heldCalls.get(id)?.abort();
        else options.unclaimed?.(type, id, fields);
      },
    });
  }

  /** Only before `prepare`. */
  async readStamps(root: string, paths: string[]): Promise<Float64Array> {
    const answers: Promise<Buffer>[] = [];
    for (let first = 0; first < paths.length; first += STAMPS_IN_A_FRAME) {
      const some = paths.slice(first, first + STAMPS_IN_A_FRAME);
      const answer = this.channel.request(Frame.stamp, [root, some.length, pathToBytes(some.join("\0"))]);
      answers.push(answer.then((fields) => fields.bytes()));
    }
    return new Float64Array(new Uint8Array(Buffer.concat(await Promise.all(answers))).buffer);
  }

  /** Resolves to the host folders that could not be shown. */
  async prepare(plan: Field[]): Promise<string[]> {
    const answer = await this.channel.expect(this.channel.request(Frame.prepare, plan), "build the sandbox");
    return answer.text().split("\0").slice(0, -1);
  }

  /** `apart` has the mounts of each container that stands apart. */
  createContainer(options: ContainerOptions, mostProcesses: number, apart?: Map<string, string[]>): Container {
    const mounts = options.apart === undefined ? [] : apart?.get(options.apart);
    if (!mounts) throw new Error(`The sandbox has no folders for ${options.apart}.`);
    const container = new RemoteContainer(this.channel, options, mostProcesses, mounts);
    if (options.network || options.judgeExec) this.containers.set(container.id, container);
    return container;
  }

  /** In each of these, `where` is a path inside, or the name of a folder in the scratch space. */
  exportTree(where: string, mayPutOff: string[] = []): AsyncIterable<TreeEntry> {
    return decodeTree(outputOf(this.startJob(Frame.export, where, EXPORT_SLACK, ...listField(mayPutOff))));
  }

  importTree(where: string, entries: AsyncIterable<TreeEntry>): Promise<void> {
    return feed(this.startJob(Frame.import, where), encodeTree(entries));
  }

  async measure(where: string): Promise<number> {
    let digits = "";
    for await (const chunk of outputOf(this.startJob(Frame.measure, where))) digits = (digits + chunk).slice(0, 32);
    return Number(digits);
  }

  /** `mounts` are the paths inside that show parts of it. */
  async discard(where: string, mounts: string[]): Promise<void> {
    await this.startJob(Frame.discard, where, ...listField(mounts)).done;
  }

  /** Init exits when its channel closes. */
  close(): void {
    this.channel.fail(new CordonError("The sandbox has been stopped."));
  }

  private startJob(type: number, where: string, ...more: Field[]): FileJob {
    const stream = this.channel.openStream(type === Frame.import ? "write" : "read");
    return startFileJob(this.channel, stream, type, [stream.id, where, ...more]);
  }

  private judgeExec(id: number, fields: FieldReader): void {
    const judge = this.containers.get(fields.number())?.judgeExec;
    if (!judge) throw new Error("The sandbox asked about a program in a container that has no rules.");
    if (this.heldCalls.has(id)) throw new Error("The sandbox asked about one program twice.");
    const pid = fields.number(LARGEST_PID);
    const text = (): string => fields.text(LONGEST_PATH);
    const [path, file, interpreter, cwd] = [text(), text(), text(), text()];
    const argv = fields
      .text()
      .split("\0", MOST_ARGUMENTS + 2)
      .slice(0, -1);
    if (argv.length > MOST_ARGUMENTS) throw new Error("A program has more arguments than a kernel takes.");
    const size = fields.payload.length + argv.length * BYTES_FOR_AN_ARGUMENT;
    if (this.heldCalls.size >= MOST_HELD_CALLS || this.heldBytes + size > MOST_HELD_BYTES) {
      this.channel.send(Frame.execAnswer, id, [TOO_MANY_HELD]);
      return;
    }
    const call = new AbortController();
    this.heldCalls.set(id, call);
    this.heldBytes += size;
    void judge({ pid, path, file, interpreter, argv, cwd }, call.signal).then((refusal) => {
      this.heldCalls.delete(id);
      this.heldBytes -= size;
      this.channel.send(Frame.execAnswer, id, [refusal ?? ""]);
    });
  }

  private accept(id: number, fields: FieldReader): void {
    if (id === 0 || id % 2 === 1) throw new Error("The sandbox opened a stream with an id that is not its own.");
    const network = this.containers.get(fields.number())?.network;
    const [address, port] = [fields.address(), fields.port()];
    const stream = this.channel.openStream("both", id);
    if (network && this.channel.openedByPeer <= MOST_CONNECTIONS) network.accept({ stream, address, port });
    else stream.destroy();
  }
}
