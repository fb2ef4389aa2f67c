import { expect, onTestFinished, test, vi } from "vitest";
import type { Action, Decision } from "../../src/core/decision.ts";
import type { Emit } from "../../src/core/event.ts";
import { ApprovalDesk, MOST_WAITING } from "../../src/policy/approvals/desk.ts";
import { ActionPolicy } from "../../src/run/action-policy.ts";
import { ExecGuard } from "../../src/run/exec-guard.ts";

const QUESTION: Decision = { effect: "ask", layer: "policy", rule: "confirm", reason: "It writes." };
const YES = { answer: "approve", scope: "once", by: "tester" } as const;
const connectTo = (port: number): Action => ({ on: "connect", host: "api.test", port });

function recordThatLoses(type: string): Emit {
  return async (event) => {
    if (event.type === type) throw new Error("the disk is full");
  };
}

function deskWith(record: Emit) {
  const desk = new ApprovalDesk({
    record,
    timeout: () => 60_000,
    unattended: () => undefined,
    onOpen() {},
    onClose() {},
  });
  onTestFinished(() => desk.close());
  return desk;
}

async function openAsks(desk: ApprovalDesk, count: number) {
  await vi.waitFor(() => expect(desk.list()).toHaveLength(count));
  return desk.list();
}

test("an ask that cannot be recorded is denied, and never offered", async () => {
  const desk = deskWith(recordThatLoses("approval.request"));
  expect(await desk.ask(connectTo(1), QUESTION)).toMatchObject({
    effect: "deny",
    reason: expect.stringContaining("disk is full"),
  });
  expect(desk.list()).toEqual([]);
});

test.each([
  ["nothing", "allow"],
  ["approval.answer", "deny"],
])("when the record loses %s, an approval ends in %s", async (lost, effect) => {
  const desk = deskWith(recordThatLoses(lost));
  const outcome = desk.ask(connectTo(1), QUESTION);
  const [{ id }] = await openAsks(desk, 1);
  const isRefused = await desk.answer(id, YES).then(
    () => false,
    () => true,
  );
  expect([(await outcome).effect, isRefused]).toEqual([effect, effect === "deny"]);
});

test("asks beyond the limit are denied until one is answered", async () => {
  const desk = deskWith(recordThatLoses("nothing"));
  for (let port = 1; port <= MOST_WAITING; port++) void desk.ask(connectTo(port), QUESTION);
  const [first] = await openAsks(desk, MOST_WAITING);
  expect((await desk.ask(connectTo(9000), QUESTION)).effect).toBe("deny");
  await desk.answer(first.id, YES);
  void desk.ask(connectTo(9000), QUESTION);
  expect((await openAsks(desk, MOST_WAITING)).at(-1)?.action).toEqual(connectTo(9000));
});

test("a program that no rule concerns starts only if that can be recorded", async () => {
  const rules = [{ name: "no-publishing", on: "exec", when: "action.program == 'npm'", effect: "deny" }];
  const actions = await ActionPolicy.create({ rules }, { record: recordThatLoses("nothing"), isCi: false });
  const attempt = { pid: 2, path: "/bin/ls", file: "/bin/ls", interpreter: "", argv: ["ls"], cwd: "/" };
  const judge = (lost: string) =>
    new ExecGuard(actions, recordThatLoses(lost)).judge(attempt, new AbortController().signal);
  expect(await judge("nothing")).toBeUndefined();
  expect(await judge("process.exec")).toContain("disk is full");
});
