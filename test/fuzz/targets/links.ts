// What a sandbox, a guest, a worker or the broker sends to the supervisor.
import assert from "node:assert/strict";
import { readGreeting } from "../../../src/cluster/worker-port/greeting.ts";
import { CordonError } from "../../../src/core/errors.ts";
import { readBatch } from "../../../src/observe/kernel/batch.ts";
import { Link } from "../../../src/run/broker/link.ts";
import { readBuilt } from "../../../src/sandbox/pod/built.ts";
import { encodeFields, Frame } from "../../../src/sandbox/protocol/frames.ts";
import { InitClient } from "../../../src/sandbox/protocol/init-client.ts";
import { decodeTree, encodeTree } from "../../../src/sandbox/protocol/tree-stream.ts";
import { kernelVersion } from "../../../src/sandbox/vm/kernel/version.ts";
import type { Target } from "../engine/fuzz.ts";
import { collected, flowing, frame, joined, json, peerSending, rawFrame, TREE } from "./support.ts";

const CLOSED = new Error("The peer has closed.");

function effect(kind: number, number: number, ...texts: Buffer[]) {
  const header = Buffer.alloc(32);
  for (const [index, value] of [1.8e12, 2, number].entries()) header.writeDoubleLE(value, 8 * index);
  for (const [index, text] of texts.entries()) header.writeUInt16LE(text.length % 65_536, 24 + 2 * index);
  header[30] = kind;
  return joined(header, ...texts);
}

/** Throws whatever else than the peer's end has made the channel fail. */
async function untilClosed(channel) {
  const failure = await new Promise((resolve) => channel.watch(resolve));
  if (failure !== CLOSED) throw failure;
}

export async function entriesOf(chunks: Buffer[]) {
  const entries = [];
  for await (const entry of decodeTree(flowing(chunks))) {
    entries.push(entry.kind === "file" ? { ...entry, content: await collected(entry.content) } : entry);
  }
  return entries;
}

export const LINKS: Record<string, Target> = {
  "init's frames": {
    samples: [
      (vary) =>
        joined(
          frame(vary, Frame.ok, 1, 1),
          frame(vary, Frame.dnsQuery, 1, "198.18.0.1", 4000, "query"),
          frame(vary, Frame.exec, 2, 1, 7, "ls", "/bin/ls", "", "/app", "ls\0-l\0"),
          frame(vary, Frame.execWithdrawn, 2),
          frame(vary, Frame.connection, 4, 1, "198.18.0.2", 443),
          rawFrame(Frame.data, 4, vary("hello")),
          frame(vary, Frame.credit, 4, 0),
          frame(vary, Frame.end, 4),
          frame(vary, Frame.exit, 1, 0, 0),
        ),
    ],
    throws: [Error],
    async chunks(chunks) {
      const seen = [];
      const init = new InitClient(peerSending(chunks), (_, step) => new Error(step), { lost: () => CLOSED });
      const network = {
        answerDns: async (query) => void seen.push(Buffer.from(query)),
        accept: ({ stream, ...place }) => seen.push(place) && stream.on("error", () => {}).resume(),
      };
      // An answer would race with the next frame.
      const judgeExec = (attempt) => new Promise(() => seen.push(attempt));
      init.createContainer({ network, judgeExec }, 0).ready.catch(() => {});
      await untilClosed(init.channel);
      return seen;
    },
  },
  "a tree stream": {
    samples: [TREE],
    throws: [Error],
    // The encoder leaves out what it cannot make, and keeps the twelve bits of a mode.
    chunks: async (chunks) =>
      (await entriesOf(chunks))
        .filter(({ kind }) => kind !== "unsupported")
        .map((entry) => ("mode" in entry ? { ...entry, mode: entry.mode & 0o7777 } : entry)),
    write: (entries) =>
      collected(encodeTree(flowing(entries.map((entry) => ({ ...entry, content: [entry.content] }))))),
  },
  "a sensor's batch": {
    samples: [
      (vary) =>
        joined(
          effect(0, 1),
          effect(1, 1, vary("/bin/ls"), vary("/app"), vary("ls\0-l\0")),
          effect(3, 2, vary("/app/a")),
          effect(6, 0, vary("/app/a"), vary("/app/b")),
          effect(7, 9, vary("/usr"), vary("\x03")),
          effect(8, 443, vary("198.18.0.2")),
          effect(9, 0, vary(Buffer.alloc(40))),
          effect(10, 3),
          effect(2, 0),
        ),
    ],
    throws: [Error],
    bytes(batch) {
      const take = ({ at = 0 }) => new Date(at).toISOString();
      readBatch(batch, "ebpf", { effect: take, access: take, lost: (count) => assert(Number.isSafeInteger(count)) });
    },
  },
  "a worker's greeting": {
    samples: [(vary) => frame(vary, Frame.greeting, 0, "a.b.c", "d.e.f", "0123456789ab", "team")],
    throws: [Error],
    // A second frame is refused only if it comes with the first, so chunks do matter.
    bytes: (bytes) => readGreeting(peerSending([bytes])),
    write: ({ token, brokerToken, serves }) =>
      rawFrame(Frame.greeting, 0, encodeFields([token, brokerToken, serves?.run ?? "", serves?.tenant ?? ""])),
  },
  "a worker's account of its sandbox": {
    samples: [
      json({
        enforced: { hostUid: 1000, limits: { memory: { value: 1024, by: "cgroup v2" } } },
        ...{ env: { PATH: "/bin" }, toolPath: "/bin", generation: "-1" },
        ...{ apart: [["mcp", ["/home"]]], rlimits: [0, 10], notes: ["a note"] },
      }),
    ],
    throws: [Error],
    text: readBuilt,
  },
  "the broker's link": {
    samples: [
      (vary) =>
        joined(
          frame(vary, Frame.control, 2, json(["run", "emit", [{ type: "note" }]])),
          frame(vary, Frame.connection, 4, json({ run: "run", destination: { host: "a.test", port: 443 } })),
          rawFrame(Frame.data, 4, vary("hello")),
          frame(vary, Frame.ok, 1, json({ result: true })),
          frame(vary, Frame.fail, 3, "It failed.", "Try again.", "", ""),
        ),
    ],
    throws: [Error, SyntaxError, CordonError],
    async chunks(chunks) {
      let seen = 0;
      const link = new Link(peerSending(chunks), {
        side: "supervisor",
        handlers: { emit: () => seen++ },
        onStream: (stream) => stream.on("error", () => {}).resume(),
        lost: () => CLOSED,
      });
      const calls = Promise.allSettled([link.call("run", "one", []), link.call("run", "two", [])]);
      const closed = untilClosed(link.channel);
      const [answers] = await Promise.all([calls, closed.catch(() => {})]);
      await closed;
      return { seen, answers: answers.map(({ status }) => status) };
    },
  },
  "a guest kernel's version": {
    samples: ["\x7fELF Linux version 6.1.0-1-amd64 (a@b) #1 SMP Mon Jan  5 10:00:00 UTC 2026 (2026-01-05)\n"],
    bytes: kernelVersion,
  },
};
