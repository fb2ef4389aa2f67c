// The C that reads bytes from elsewhere. What it sends in return is read by the supervisor's own code.
import assert from "node:assert/strict";
import { readBatch } from "../../../src/observe/kernel/batch.ts";
import { foldingFor } from "../../../src/observe/kernel/folding.ts";
import { encodeFields, FieldReader, Frame, FrameSplitter } from "../../../src/sandbox/protocol/frames.ts";
import { startRemoteSensor } from "../../../src/sandbox/protocol/remote-sensor.ts";
import type { Target } from "../engine/fuzz.ts";
import type { Vary } from "../engine/mutate.ts";
import { inHarness } from "../native/harness.ts";
import { entriesOf } from "./links.ts";
import { frame, joined, rawFrame, TREE } from "./support.ts";

const framesIn = (output: Buffer) => new FrameSplitter(2 ** 24).push(output);

/** `check` gets the output for an input that the C took, and can still say that it was refused. */
function native(
  name: string,
  samples: Target["samples"],
  check: (output: Buffer, input: Buffer) => unknown = () => true,
): Target {
  const run = inHarness(name);
  return {
    samples,
    async bytes(input) {
      const output = await run(input);
      return Boolean(output && (await check(output, input)));
    },
    refuses: (isTaken) => !isTaken,
    // Past the largest buffer on a stack or of a fixed size.
    largest: 80_000,
    cost: 3,
  };
}

export function fileRequest(vary: Vary, opcode: number, node: number, argument: Buffer | string = "") {
  const header = Buffer.alloc(40);
  header.writeUInt32LE(opcode, 4);
  header.writeUInt32LE(node, 16);
  return rawFrame(Frame.fileRequest, 0, joined(vary(header), vary(argument)));
}

/** An offset of 0, and a size of 4096. */
const RANGE = Buffer.from(Uint32Array.of(0, 0, 0, 0, 4096, 0, 0, 0, 0, 0).buffer);

/** The deeds come after the frame with which the supervisor would start that sensor. */
function sensor(name: string, wanted: string, deeds: (vary: Vary) => Buffer[]): Target {
  const surroundings = {
    projects: ["/app"],
    home: "/home",
    mounts: [],
    searchPath: "/bin",
    hidden: [],
    hasSensitiveFiles: true,
  };
  let start: Buffer;
  const channel = { expect() {}, begin: (type, fields) => (start = rawFrame(type, 1, encodeFields(fields))) };
  startRemoteSensor(channel, { wanted, folding: foldingFor(surroundings) });
  const target = native(name, [(vary) => joined(...deeds(vary))], (output) => {
    let accesses = 0;
    // A batch that the supervisor refuses would end the run.
    for (const { type, payload } of framesIn(output)) {
      if (type === Frame.effects) readBatch(payload, wanted, { effect() {}, access: () => accesses++, lost() {} });
    }
    return accesses > 0;
  });
  return { ...target, bytes: (input) => target.bytes(joined(start, input)) };
}

/** Only its fields vary, so that most of the changes reach the sensor. */
const deed = (vary: Vary, type: number, id: number, ...fields: (string | number)[]) =>
  rawFrame(type, id, encodeFields(fields.map((field) => vary(Buffer.from(`${field}`, "latin1")))));

const HERE = "#-100";

export const NATIVE: Record<string, Target> = {
  "frames and fields, in C": native(
    "fields",
    [
      (vary) => frame(vary, Frame.spawn, 1, 2, "a", "b", "c"),
      (vary) => frame(vary, Frame.stamp, 1, "/app", 2, "src\0link"),
    ],
    (output) => framesIn(output).map(({ payload }) => new FieldReader(payload).bytes()),
  ),
  "the frames of streams, in C": native("streams", [
    (vary) =>
      joined(
        ...[3, 5, 5, 7].map((id) => rawFrame(Frame.data, id, vary("x".repeat(5000)))),
        frame(vary, Frame.resize, 7, 24, 80),
        ...[1, 5].flatMap((id) => [frame(vary, Frame.credit, id, 100), frame(vary, Frame.drain, id)]),
        ...[Frame.end, Frame.reset].map((type) => frame(vary, type, 3)),
      ),
    (vary) => frame(vary, Frame.credit, 1, 100),
  ]),
  "a guest's channel, in C": {
    ...native(
      "guest",
      [(vary) => joined(rawFrame(Frame.data, 1, vary("hello")), rawFrame(Frame.end, 1, joined()))],
      (output, input) => {
        assert(output.equals(input), "Whole frames come out changed.");
        return true;
      },
    ),
    largest: 600_000,
  },
  "a tree's import and export, in C": { ...native("trees", [TREE], (output) => entriesOf([output])), largest: 8192 },
  "the file service's requests, in C": native(
    "files",
    [
      (vary) =>
        joined(
          fileRequest(vary, 26, 0),
          fileRequest(vary, 1, 2, "run\0"),
          fileRequest(vary, 15, 3, RANGE),
          fileRequest(vary, 1, 2, "link\0"),
          fileRequest(vary, 5, 4),
          fileRequest(vary, 44, 2, RANGE),
          fileRequest(vary, 3, 6),
        ),
    ],
    (output) =>
      framesIn(output)
        .slice(1)
        .every(({ payload }) => {
          assert.equal(payload.readUInt32LE(0), payload.length);
          return payload.readInt32LE(4) === 0;
        }),
  ),
  "netlink's answers, in C": native("netlink", [
    (vary) => {
      const error = Buffer.from(Int32Array.of(36, 2, 0, 0, -17, 0, 0, 0, 0).buffer);
      const varied = vary(error);
      // With no error, the kernel says nothing.
      return joined("-", varied.equals(error) ? "" : varied);
    },
  ]),
  "the eBPF sensor's ring, in C": sensor("ring", "ebpf", (vary) => [
    deed(vary, 0, 2, 0, 0, 0),
    deed(vary, 1, 2, 0, 0, 1, "/app", "./run", "/bin/sh", "sh\0./run\0a\0"),
    deed(vary, 4, 2, 0, 1, 3, "/app/src/a.txt"),
    deed(vary, 4, 2, 0, 0, 3, "/app/node_modules/a/.env"),
    deed(vary, 5, 2, 5, 2, 0, "/app", "link/../src/a.txt", "/app/src", "/dev/fd/9/b"),
    deed(vary, 5, 2, 0, 0, -2, "/home", ".ssh/id_rsa"),
    deed(vary, 3, 2, 0, 443, 1),
    deed(vary, 2, 2, 0, 0, 256),
  ]),
  "the paths and arguments of trapped calls, in C": sensor("calls", "seccomp", (vary) => [
    deed(vary, 0, 0, HERE, "link/../src/a.txt\0", "#1"),
    deed(vary, 1, 0, "#9", "/proc/self/cwd/../dev/fd/9/absent\0", "\x41\0\0\0\0\0\0\0"),
    deed(vary, 2, 0, "#9", "a.txt\0", HERE, "/proc/thread-self/root/app/loop/b\0", "#2"),
    deed(vary, 5, 0, "./run\0", "*run\0-a\0b\0"),
    deed(vary, 7, 0, "#3", "\x02\0\x01\xbb\xc6\x12\0\x02\0\0\0\0\0\0\0\0", "#16"),
  ]),
  "the hook's client, in C": native("hook", [
    (vary) => frame(vary, 0, 0, "a".repeat(58), "{}", "HTTP/1.1 204 No Content\r\n\r\nA reason."),
  ]),
};
