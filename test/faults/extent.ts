import { createHash } from "node:crypto";
import { test } from "vitest";
import { USERS } from "../e2e/world.ts";

/** `npm run test:faults` sets this. `npm test` runs the quick share. */
export const IS_FULL = process.env.CORDON_TEST_FAULTS === "all";
export const SEED = process.env.FUZZ_SEED ?? "20261225";
export const TIME_LIMIT = { timeout: IS_FULL ? 3_600_000 : 300_000 };

/** A test that the quick share leaves out. */
export const fullTest = (IS_FULL ? test : () => {}) as typeof test;

/** In the quick share, the users take turns. */
export function usersFor(turn: number) {
  return IS_FULL ? USERS : [USERS[turn % USERS.length]];
}

/** A number from 0 up to 1 that depends only on the seed and the names, so that one test can be repeated alone. */
export function draw(...names: (string | number)[]) {
  const digest = createHash("sha256")
    .update([SEED, ...names].join("/"))
    .digest();
  return digest.readUInt32BE() / 2 ** 32;
}
