import { posix as realPosix } from "node:path";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { Feed } from "../../console/src/model/feed.ts";
import { findingId } from "../../console/src/model/finding-id.ts";
import { PatchReader, PatchRows } from "../../console/src/model/patch.ts";
import { RunLog } from "../../console/src/model/run-log.ts";
import { storyRows } from "../../console/src/model/tree.ts";
import { visible } from "../../console/src/model/visible.ts";
import { posix } from "../../console/src/node/path.ts";
import { href, parseFragment, TABS } from "../../console/src/route.ts";
import { printable } from "../../src/core/text.ts";
import { SandboxError } from "../../src/sdk/errors.ts";
import { diffText } from "../../src/workspace/diff/lines.ts";
import { Story } from "../audit/story.ts";

const anyText = fc.string({ unit: "binary" });
const textOf = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units) });

describe("text from a sandbox", () => {
  test("keeps no character that a terminal would have to escape", () => {
    const tricky = textOf("a", "\u202e", "\u2066", "\x1b", "\x85", "\ud800", "\n", "\u200f");
    fc.assert(fc.property(fc.oneof(anyText, tricky), (text) => printable(visible(text)) === visible(text)));
  });

  test("shows what draws nothing or passes for a space, and leaves ordinary writing alone", () => {
    expect(visible("a\u200bb\u00a0c\u{e0041}\u3164\r\n")).toBe("a\\u200bb\\xa0c\\u{e0041}\\u3164\\r\\n");
    expect(visible("a\r\n\tb", true)).toBe("a\\r\n\tb");
    expect(visible("naïve 日本語 שלום 🙂")).toBe("naïve 日本語 שלום 🙂");
  });
});

describe("a link", () => {
  test("leads back to the place that it was made for", () => {
    const word = fc.string({ unit: "binary", minLength: 1 });
    const item = fc
      .array(
        word.filter((name) => !name.includes("/")),
        { minLength: 1 },
      )
      .map((names) => names.join("/"));
    const maybe = (value) => fc.option(value, { nil: undefined });
    const routes = fc.oneof(
      fc.record({
        page: fc.constant("run"),
        run: word,
        tab: fc.constantFrom(...TABS),
        item: maybe(item),
        q: maybe(word),
      }),
      fc.record({ page: fc.constant("approvals"), id: maybe(word), run: maybe(word) }),
    );
    fc.assert(
      fc.property(routes, (route) => {
        expect(parseFragment(new URL(href(route), "http://localhost").hash)).toEqual({ route });
      }),
    );
  });

  test("to a loop stays the same while the loop goes on, and leads to no other", async () => {
    const story = new Story();
    const idsAfter = async (rounds: number) => {
      for (let round = 0; round < rounds; round++) story.command("make a", 2).command("make b", 2);
      return (await story.report()).findings.map(findingId);
    };
    const first = await idsAfter(3);
    expect(new Set(first).size).toBe(2);
    expect(await idsAfter(8)).toEqual(first);
  });

  test("can bring a token, and a damaged one names no page", () => {
    expect(parseFragment("#token=abc")).toEqual({ route: { page: "runs" }, token: "abc" });
    expect(parseFragment("#/runs/job/grants?token=abc")).toMatchObject({ route: { tab: "grants" }, token: "abc" });
    for (const link of ["#/runs/%", "#/runs/job/other", "#/else"])
      expect(parseFragment(link).route.page).toBe("unknown");
  });
});

test("the page's path functions agree with Node's", () => {
  const path = textOf("/", ".", "..", "a", "\\");
  fc.assert(
    fc.property(path, path, (a, b) => {
      const results = (of) => [of.resolve("/", a, b), of.basename(a), of.dirname(a)];
      expect(results(posix)).toEqual(results(realPosix));
    }),
    { numRuns: 1000 },
  );
});

describe("a patch", () => {
  function read(patch: string, step = 1000) {
    const [reader, bytes] = [new PatchReader(), Buffer.from(patch)];
    for (let at = 0; at < bytes.length; at += step) reader.add(bytes.subarray(at, at + step));
    return reader.lines;
  }

  test("gives each line its own number, in whatever pieces it comes, even if content looks like a header", () => {
    const line = fc.constantFrom("a", "é", "", "-- a/x", "++ b/x", "diff --git a b", "@@ -1 +1 @@", "GIT binary patch");
    fc.assert(
      fc.property(fc.array(line), fc.array(line), fc.integer({ min: 1, max: 9 }), (before, after, step) => {
        const [old, fresh] = [before, after].map((lines) => lines.map((text) => `${text}\n`).join(""));
        const { hunks, insertions, deletions } = diffText(old, fresh);
        const lines = read(`diff --git a/x b/x\n--- a/x\n+++ b/x\n${hunks}`, step);
        const count = (wanted) => lines.filter(({ kind }) => kind === wanted).length;
        expect([count("added"), count("removed")]).toEqual([insertions, deletions]);
        for (const { text, oldNumber, newNumber } of lines) {
          if (oldNumber) expect(text).toBe(before[oldNumber - 1]);
          if (newNumber) expect(text).toBe(after[newNumber - 1]);
        }
      }),
    );
  });

  test("says that content is binary, or a link", () => {
    const lines = read(
      "diff --git a/x b/x\nGIT binary patch\nliteral 1\n@@x\n\ndiff --git a/x b/x\nnew file mode 120000\n",
    );
    expect(lines.map(({ text }) => text)).toEqual([
      "Binary content is not shown.",
      "new file mode 120000 (a symbolic link)",
    ]);
  });

  test("loses nothing of a long line, and no row is wider than the window", () => {
    fc.assert(
      fc.property(anyText, fc.integer({ min: 10, max: 30 }), (text, columns) => {
        const layout = new PatchRows(columns);
        layout.catchUp([{ kind: "added", text }]);
        expect(layout.rows.map((row) => row.text).join("")).toBe(text);
        for (const row of layout.rows) expect(visible(row.text).length).toBeLessThanOrEqual(columns);
      }),
    );
  });
});

const recorded = (bodies: object[]) =>
  bodies.map((body, index) => ({
    seq: index + 1,
    time: new Date(1000 * (index + 1)).toISOString(),
    witness: "host",
    ...body,
  }));

describe("the timeline", () => {
  const decision = { effect: "allow", layer: "policy", rule: "rules", reason: "" };
  const exec = (pid, name) => ({
    type: "process.exec",
    sensor: "ebpf",
    pid,
    ppid: 1,
    at: 9e9,
    file: name,
    argv: [name],
    cwd: "/",
  });

  function story(bodies: object[]) {
    const log = new RunLog();
    for (const event of recorded(bodies)) log.add(event);
    log.advance(Infinity);
    return storyRows(log.tree.roots, () => true).map(({ depth, event }) => `${depth} ${event.argv ?? event.type}`);
  }

  test("puts a command under an application's tool only while that is the one open call", () => {
    const call = (id) => ({ type: "tool.call", via: "sdk", id, tool: "run", arguments: {}, decision });
    const result = (id) => ({ type: "tool.result", via: "sdk", id, tool: "run", bytes: 0 });
    const rows = story([call("1"), exec(2, "a"), call("2"), exec(3, "b"), result("1"), result("2"), exec(4, "c")]);
    expect(rows).toEqual(["0 tool.call", "1 a", "0 tool.call", "0 b", "0 c"]);
  });

  test("shows an event that is malformed, or of a type that it does not know", () => {
    expect(story([{ type: "net.connect", host: 7 }, { type: "later.kind" }])).toEqual([
      "0 net.connect",
      "0 later.kind",
    ]);
  });
});

describe("following a record", () => {
  const events = recorded(Array(9).fill({ type: "record.seal" }));

  async function follow(failure: (attempt: number) => SandboxError | undefined) {
    let attempts = 0;
    const driver = {
      async *events(_, { after }) {
        const error = failure(attempts++);
        yield* events.slice(after, error && after + 3);
        if (error) throw error;
      },
    };
    const feed = new Feed(driver, "job", () => {});
    feed.resume();
    await vi.waitFor(() => expect(feed.state).toMatch(/complete|failed/), { timeout: 30_000 });
    return [feed.state, feed.log.entries.map(({ event }) => event.seq).join("")];
  }

  test("goes on after a lost connection, with no event missing or repeated", async () => {
    expect(await follow((attempt) => (attempt < 2 ? new SandboxError("unavailable", "Lost.") : undefined))).toEqual([
      "complete",
      "123456789",
    ]);
  });

  test("ends at a refusal, and keeps what it has", async () => {
    expect(await follow(() => new SandboxError("not_found", "Gone."))).toEqual(["failed", "123"]);
  });
});
