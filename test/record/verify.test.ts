import { readFileSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readHead } from "../../src/record/head-file.ts";
import { hostSigner } from "../../src/record/keys.ts";
import { decodeLine, encodeLine, hashLine } from "../../src/record/line.ts";
import { readLineGroups } from "../../src/record/reader.ts";
import { verifyRecord } from "../../src/record/verify.ts";
import { appendToRecord } from "../../src/record/writer.ts";
import { APPLY, denied, finishedRun, newHost, newRun } from "./support.ts";

type Change = (lines: string[]) => string[];
const pick =
  (...numbers: number[]): Change =>
  (lines) =>
    numbers.map((number) => lines[number - 1] ?? "");
const edit: Change = (lines) => lines.map((line) => line.replace("b.test", "x.test"));
const rehash: Change = (lines) => {
  let prev = "0".repeat(64);
  return lines.map((line) => {
    const linked = JSON.stringify({ ...JSON.parse(line), prev });
    prev = hashLine(Buffer.from(linked));
    return linked;
  });
};

test.each<[string, Change, number]>([
  ["an edit", edit, 3],
  ["an edit with the hashes redone", (lines) => rehash(edit(lines)), 5],
  ["a change of spacing", (lines) => lines.with(1, ` ${lines[1]}`), 2],
  ["a deletion", pick(1, 2, 4, 5), 3],
  ["a deleted start", pick(2, 3, 4, 5), 1],
  ["a reordering", pick(1, 3, 2, 4, 5), 2],
  ["a repeated line", pick(1, 2, 3, 4, 5, 5), 6],
  ["a truncation", pick(1, 2, 3), 4],
  ["an event that is cut short", (lines) => lines.with(2, lines[2]?.slice(0, 60) ?? ""), 3],
  ["a removed signature", (lines) => lines.with(4, lines[4]?.replace(/,"key":.*/, "}") ?? ""), 5],
])("%s is found, and its line named", async (_, change, line) => {
  const run = await finishedRun();
  const stored = readHead(run.folder);
  expect((await verifyRecord(run.file, { stored })).status).toBe("intact");
  run.rewrite(change(run.lines()));
  expect(await verifyRecord(run.file, { stored })).toMatchObject({ status: "damaged", fault: { line } });
});

test("a well-chained tail counts only if the record's own key signed it", async () => {
  const run = await finishedRun();
  const lines = run.lines();
  const faults = [];
  for (const signer of [undefined, hostSigner(newHost()), hostSigner(run.host)]) {
    run.rewrite([...lines, String(await encodeLine({ seq: 5, hash: run.head }, "now", APPLY, signer))]);
    faults.push((await verifyRecord(run.file, {})).fault?.message);
  }
  expect(faults).toEqual([
    expect.stringMatching(/line 6 .*no signature/),
    expect.stringMatching(/line 6 .*foreign/),
    undefined,
  ]);
});

test("a cut at a signed line is found by the stored head, or by a head that was kept elsewhere", async () => {
  const run = await finishedRun();
  await appendToRecord(run.folder, run.host, APPLY);
  const stored = readHead(run.folder);
  run.rewrite(run.lines().slice(0, -1));
  expect((await verifyRecord(run.file, { hash: run.head })).status).toBe("intact");
  expect((await verifyRecord(run.file, { stored })).fault?.line).toBe(6);
  expect((await verifyRecord(run.file, { hash: stored?.hash })).status).toBe("damaged");
});

test("no changed byte and no cut leaves a copy intact", async () => {
  const run = await finishedRun();
  const original = readFileSync(run.file);
  const offsets = fc.nat(original.length - 1);
  const flipped = fc.tuple(offsets, fc.integer({ min: 1, max: 255 })).map(([offset, bits]) => {
    return original.map((byte, index) => (index === offset ? byte ^ bits : byte));
  });
  const cut = offsets.map((offset) => original.subarray(0, offset));
  await fc.assert(
    fc.asyncProperty(fc.oneof(flipped, cut), async (bytes) => {
      writeFileSync(run.file, bytes);
      expect((await verifyRecord(run.file, {})).status).not.toBe("intact");
    }),
    { numRuns: 400 },
  );
});

test("in a long record, damage to any event is placed at that line", async () => {
  const run = await finishedRun(Array.from({ length: 600 }, (_, port) => denied("a.test", port)));
  const lines = run.lines();
  const changes: ((index: number) => string[])[] = [
    (index) => lines.with(index, lines[index].replace('"host"', '"guest"')),
    (index) => lines.toSpliced(index, 1),
    (index) => lines.with(index, lines[index + 1]).with(index + 1, lines[index]),
    (index) => lines.with(index, lines[index].slice(0, -1)),
    (index) => lines.slice(0, index),
  ];
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...changes), fc.nat(lines.length - 2), async (change, index) => {
      run.rewrite(change(index));
      const { status, fault } = await verifyRecord(run.file, { stored: readHead(run.folder) });
      expect({ status, line: fault?.line }).toEqual({ status: "damaged", line: index + 1 });
    }),
    { numRuns: 60 },
  );
});

test("a file that ends in the middle of an event names that line", async () => {
  const run = await finishedRun();
  writeFileSync(run.file, readFileSync(run.file).subarray(0, -20));
  expect((await verifyRecord(run.file, { stored: readHead(run.folder) })).fault?.message).toMatch(
    /^line 5 is cut short/,
  );
});

test("a record of a newer format is refused", async () => {
  const run = await finishedRun();
  run.rewrite(run.lines().map((line) => line.replace('"version":1', '"version":2')));
  await expect(verifyRecord(run.file, {})).rejects.toThrow("newer Cordon");
});

test("JSON that is not an event is never taken for one", () => {
  fc.assert(fc.property(fc.json(), (text) => decodeLine(Buffer.from(text)) === undefined));
});

test("lines come back as they were written, whatever their length", async () => {
  const { file } = newRun();
  const lengths = fc.array(fc.oneof(fc.nat(3), fc.integer({ min: 65_530, max: 65_540 }), fc.nat(200_000)), {
    maxLength: 5,
  });
  await fc.assert(
    fc.asyncProperty(lengths, async (sizes) => {
      const text = sizes.map((size) => "x".repeat(size)).join("\n");
      writeFileSync(file, text);
      let read = "";
      for await (const lines of readLineGroups(file))
        for (const line of lines) read += `${line.bytes}${line.isTorn ? "" : "\n"}`;
      return read === text;
    }),
  );
});
