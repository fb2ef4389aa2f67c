// The controls: a parser that breaks the contract in each way is found out.
import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { fuzz, type Target } from "./engine/fuzz.ts";

const SOUND: Target = {
  samples: ['{"name":"ü"}'],
  throws: [SyntaxError],
  chunks: (chunks) => JSON.parse(Buffer.concat(chunks).toString())?.name?.length,
  write: (length) => JSON.stringify({ name: { length } }),
};

test("a sound parser passes, and meets the same inputs each time", async () => {
  expect(await fuzz("sound", SOUND, 100)).toEqual(await fuzz("sound", SOUND, 100));
});

const parsed = (chunks: Buffer[]) => JSON.parse(Buffer.concat(chunks).toString());

test.each<[string, Partial<Target>, RegExp]>([
  [
    "trusts a value's type",
    { chunks: (chunks) => parsed(chunks).name.length },
    /Cannot read.*\nFUZZ_SEED=\d+, broken, input \d+: "/,
  ],
  ["decodes each chunk alone", { chunks: (chunks) => chunks.join("").length, write: undefined }, /reads chunks of/],
  ["writes something else", { write: () => "{}" }, /reads its own/],
  ["leaves a rejection unhandled", { chunks: () => void Promise.reject(new Error("stray")) }, /stray/],
  ["refuses nothing", { chunks: () => 1 }, /one outcome only/],
])("a parser that %s fails", async (_, flaw, message) => {
  await expect(fuzz("broken", { ...SOUND, ...flaw }, 200)).rejects.toThrow(message);
});

test("an endless loop is ended, and its input named", () => {
  const watchdog = new URL("engine/watchdog.mjs", import.meta.url);
  const script = `import("${watchdog}").then(({ startWatchdog }) => { startWatchdog(100)("input 7"); for (;;); })`;
  const { signal, stderr } = spawnSync(process.execPath, ["-e", script], { encoding: "utf8" });
  expect([signal, stderr]).toEqual(["SIGKILL", "It hangs. input 7\n"]);
});
