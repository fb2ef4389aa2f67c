// Feeds a target its inputs, and holds it to the contract in docs/fuzzing.md.
import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { test } from "vitest";
import { SEED } from "../../support/seed.ts";
import { type Bytes, intact, type Material, mutator, split } from "./mutate.ts";
import { Random } from "./random.ts";
import { processorMs, startWatchdog } from "./watchdog.mjs";

/** For each target. */
const INPUTS = Number(process.env.FUZZ_INPUTS ?? 200);
const FEWEST_INPUTS = 60;
/** An input takes a few milliseconds at most, so a slow or busy machine stays far below these. */
const MOST_PROCESSOR_MS = 3000;
const ENDLESS_PROCESSOR_MS = 30_000;
const SILENT_MS = 600_000;

export interface Target<T = unknown> extends Material {
  /** One of these three reads the input. */
  bytes?(input: Buffer): T;
  text?(input: string): T;
  chunks?(input: Buffer[]): T;
  /** The classes of what it may throw. `Error` stands for itself, and none of its subclasses. */
  throws?: (new (
    ...args: never[]
  ) => Error)[];
  /** Whether a result is a refusal. Unless it `throws`, nothing and emptiness are. */
  refuses?(result: Awaited<T>): boolean;
  /** The encoder. What it writes must be read as the same result. */
  write?(result: Awaited<T>): Bytes | Promise<Bytes>;
  /** It gets this many times fewer inputs. */
  cost?: number;
}

function isEmpty(result) {
  return result === undefined || (typeof result === "object" && (result.size ?? Object.keys(result).length) === 0);
}

async function outcomeOf(target: Target, chunks: Buffer[]) {
  const { throws, refuses = throws ? () => false : isEmpty } = target;
  try {
    const result = await (target.chunks?.(chunks) ?? target.bytes?.(chunks[0]) ?? target.text?.(chunks[0].toString()));
    return { isRefused: refuses(result), result };
  } catch (error) {
    const isDeclared = throws?.some((kind) => (kind === Error ? error?.constructor === Error : error instanceof kind));
    if (isDeclared) return { isRefused: true };
    throw error;
  }
}

/** Returns whether the input was accepted. */
async function check(target: Target, input: Buffer, random: Random) {
  const started = processorMs();
  const whole = await outcomeOf(target, [Buffer.from(input)]);
  assert(processorMs() - started < MOST_PROCESSOR_MS, "It takes seconds.");
  if (target.chunks) {
    const chunks = split(input, random);
    const sizes = chunks.map(({ length }) => length).slice(0, 10);
    assert.deepEqual(await outcomeOf(target, chunks), whole, `It reads chunks of ${sizes} bytes differently.`);
  }
  if (target.write && !whole.isRefused) {
    const written = Buffer.from(await target.write(whole.result));
    assert.deepEqual(await outcomeOf(target, [written]), whole, `It reads its own ${shown(written)} differently.`);
  }
  return !whole.isRefused;
}

/** As a Latin-1 string. Only the two ends of a long input are shown, and its seed brings back the rest. */
function shown(input: Buffer) {
  const part = (start?: number, end?: number) => JSON.stringify(input.subarray(start, end).toString("latin1"));
  return input.length <= 1600 ? part() : `${part(0, 800)} … ${part(-800)} (${input.length} bytes)`;
}

let watch: (description?: string) => void;

export async function fuzz(name: string, target: Target, inputs: number) {
  watch ??= startWatchdog(ENDLESS_PROCESSOR_MS);
  const mutated = mutator(target);
  const counts = { accepted: 0, refused: 0 };
  let fail: (error: unknown) => void;
  const onStray = (error: unknown) => fail(error);
  const silence = setTimeout(() => fail(new Error("It never answers.")), SILENT_MS);
  process.on("unhandledRejection", onStray).on("uncaughtException", onStray);
  try {
    // The samples come first, as they are.
    for (let number = -target.samples.length; number < inputs; number++) {
      const random = new Random(`${SEED} ${name} ${number}`);
      const input = number < 0 ? intact(target.samples.at(number)) : mutated(random);
      const description = `FUZZ_SEED=${SEED}, ${name}, input ${number}: ${shown(input)}`;
      watch(description);
      silence.refresh();
      const isAccepted = await new Promise((resolve, reject) => {
        fail = reject;
        // Node tells of an unhandled rejection before the next turn of its loop.
        check(target, input, random).then(setImmediate).then(resolve, reject);
      }).catch((cause) => {
        throw new Error(`${String(cause?.message).slice(0, 2000)}\n${description}`, { cause });
      });
      if (number >= 0) counts[isAccepted ? "accepted" : "refused"]++;
      else assert(isAccepted, `A sample is refused. ${description}`);
    }
  } finally {
    watch();
    clearTimeout(silence);
    process.off("unhandledRejection", onStray).off("uncaughtException", onStray);
  }
  assert(counts.accepted > 0 && counts.refused > 0, `The inputs reach one outcome only: ${JSON.stringify(counts)}`);
  return counts;
}

/** One test for each target. The script of the long form sums up what they add to the file FUZZ_COUNTS. */
export function testTargets(targets: Record<string, Target>) {
  for (const [name, target] of Object.entries(targets)) {
    test(`${name}: every input is read or refused`, { timeout: 0 }, async () => {
      const started = processorMs();
      const counts = await fuzz(name, target, Math.max(FEWEST_INPUTS, Math.round(INPUTS / (target.cost ?? 1))));
      const line = JSON.stringify({ name, ...counts, ms: Math.round(processorMs() - started) });
      if (process.env.FUZZ_COUNTS) appendFileSync(process.env.FUZZ_COUNTS, `${line}\n`);
    });
  }
}
