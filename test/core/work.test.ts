import { expect, test } from "vitest";
import { deferred } from "../../src/core/deferred.ts";
import { KeyedTurns, Turns } from "../../src/core/turns.ts";
import { undoAll } from "../../src/core/undo.ts";
import { waitAtMost } from "../../src/core/wait.ts";

test("a step of an undo that fails does not keep the others from giving back what they hold", async () => {
  const done = [];
  const undo = [() => done.push("lock"), () => Promise.reject(new Error("no database")), () => done.push("port")];
  await expect(undoAll(undo)).rejects.toThrow("no database");
  await undoAll(undo);
  expect(done).toEqual(["port", "lock"]);
});

test("work waits for its turn, and gets it after a failure too", async () => {
  const [turns, first] = [new Turns(), deferred()];
  const failed = turns.take(() => first.promise).catch(() => "failed");
  const second = turns.take(async () => "second");
  expect(await waitAtMost(second, 5)).toBeUndefined();
  first.reject(new Error("first"));
  expect(await Promise.all([failed, second])).toEqual(["failed", "second"]);
});

test("one key's work holds up no other's, and a key is forgotten once it is idle", async () => {
  const [turns, first] = [new KeyedTurns(), deferred()];
  void turns.take("a", () => first.promise);
  const queued = turns.take("a", async () => "queued");
  expect(await turns.take("b", async () => "other")).toBe("other");
  expect([await waitAtMost(queued, 5), turns.isBusy("a")]).toEqual([undefined, true]);
  first.resolve(undefined);
  await turns.settled();
  expect([await queued, turns.isBusy("a")]).toEqual(["queued", false]);
});
