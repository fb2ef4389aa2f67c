// One file, so that the C is compiled once.
import { chmodSync, cpSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, inject, onTestFinished, test } from "vitest";
import { ONE_USER, USERS, type User, World } from "../e2e/world.ts";
import { testTargets } from "./engine/fuzz.ts";
import { harnessProgram, inHarness } from "./native/harness.ts";
import { FAULTS, PLACES, plantFault, sanitizeLauncher, startsOf, takeReports } from "./native/sanitized.ts";
import { fileRequest, NATIVE } from "./targets/native.ts";
import { scratch } from "./targets/support.ts";

const installation = join(scratch, "installed");
let launcher: string;

beforeAll(() => {
  chmodSync(scratch, 0o755);
  cpSync(inject("installation"), installation, { recursive: true });
  launcher = sanitizeLauncher(installation);
  harnessProgram();
}, 0);

function sanitizedWorld(user: User, files = {}) {
  return Object.assign(new World(user, files), { bin: join(installation, "bin/cordon") });
}

function plant(program: string, place: keyof typeof PLACES, fault: keyof typeof FAULTS) {
  plantFault(program, PLACES[place], FAULTS[fault]);
  onTestFinished(() => plantFault(program, 0, 0));
}

describe("a planted fault is reported", () => {
  test.each([
    ["init", "heap-buffer-overflow"],
    ["a command's start", "signed integer overflow"],
  ] as const)("from %s: %s", async (place, fault) => {
    plant(launcher, place, fault);
    await sanitizedWorld(ONE_USER).run("true");
    expect(takeReports(launcher)).toContain(fault);
  });

  test.each(Object.keys(FAULTS))("from the file service, whose filter leaves it few calls: %s", async (fault) => {
    plant(harnessProgram(), "the file service", fault);
    await expect(inHarness("files")(fileRequest(Buffer.from, 3, 1))).rejects.toThrow(fault);
  });
});

// Root's run has the eBPF sensor, and an ordinary user's the one of seccomp.
test.each(USERS)("a run by $name, and the next one from it, draw no report", async (user) => {
  const world = sanitizedWorld(user, { "old/a.txt": "a\n", ".env": "KEY=made-up\n" });
  const flags = world.policy({ rules: [{ name: "no-id", on: "exec", when: 'action.program == "id"', then: "deny" }] });
  const starts = startsOf(launcher);
  const script = `mv old new; ln -s new link; head -c 1000000 /dev/zero | tee big
    ! id && ! cat .env && ! curl -sf http://refused.test && echo done >&2`;
  const first = await world.run(script, flags);
  const second = await world.run("cat link/a.txt", ["--continue"]);
  expect(takeReports(launcher)).toBe("");
  expect([first.code, first.bytes.length, second.stdout], first.stderr).toEqual([0, 1_000_000, "a\n"]);
  expect(startsOf(launcher)).toBeGreaterThan(starts);
});

testTargets(NATIVE);
