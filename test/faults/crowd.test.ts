import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { eventually, World } from "../e2e/world.ts";
import { fullTest, IS_FULL, TIME_LIMIT, usersFor } from "./extent.ts";
import { expectNoLeaks, runIds } from "./leaks.ts";
import { FILES, recordStatus } from "./project.ts";

const CROWD = IS_FULL ? 50 : 3;
const RIVALS = IS_FULL ? 12 : 3;
const LONG = { timeout: TIME_LIMIT.timeout, interval: 100 };

function numbers(count: number) {
  return Array.from({ length: count }, (_, index) => index);
}

describe.each(usersFor(1))("as $name", (user) => {
  test(`${CROWD} runs at once each keep their own changes, and all apply at once`, TIME_LIMIT, async () => {
    const world = await new World(user, FILES).commitAll();
    // With no state folder yet, they race for the signing key and for every cache.
    const runs = numbers(CROWD).map((n) => {
      const script = `git checkout -qb b${n}; echo ${n} > f${n}; git add -A; git commit -qm c${n}; git checkout -q main
        echo ${n} > own${n}; echo ready; read`;
      return world.spawn([world.bin, "run", "--name", `r${n}`, "--", "bash", "-ec", script]);
    });
    const isWaiting = ({ stdout, child }) => stdout.includes("ready") || child.exitCode !== null;
    await Promise.all([world.ok("prune"), expect.poll(() => runs.every(isWaiting), LONG).toBe(true)]);
    expect(runs.map(({ stderr, child }) => child.exitCode && stderr).filter(Boolean)).toEqual([]);
    expect((await world.json("ls")).filter(({ state }) => state === "running")).toHaveLength(CROWD);

    for (const run of runs) run.child.stdin.end("\n");
    const ends = Promise.all(runs.map(({ done }) => done));
    await Promise.all([ends, world.ok("prune")]);
    for (const { code, stderr } of await ends) expect(code, stderr).toBe(0);
    expect(await world.host("git status --short; git branch")).toBe("* main");

    const applies = Promise.all(numbers(CROWD).map((n) => world.ok("apply", `r${n}`)));
    await Promise.all([applies, world.ok("prune")]);
    for (const [n, { stderr }] of (await applies).entries()) {
      expect(stderr).toContain("Applied 1 file and 1 commit");
      expect(world.read(`own${n}`)).toBe(`${n}\n`);
    }
    const found = await world.host("git fsck --no-dangling; git status --short; git log --all --format=%s%d");
    const expected = numbers(CROWD).flatMap((n) => [`?? own${n}`, `c${n} (b${n})`]);
    expect(found.split("\n").sort()).toEqual([...expected, "first (HEAD -> main)"].sort());

    await Promise.all([world.ok("prune"), world.ok("prune")]);
    const folders = runIds(world.state).map((id) => join(world.state, "runs", id));
    const { signer } = await world.json("verify");
    expect(await Promise.all(folders.map(recordStatus))).toEqual(Array(CROWD).fill({ status: "intact", signer }));
    expect(folders.filter((folder) => existsSync(join(folder, "changes")))).toEqual([]);
    await expectNoLeaks(world);
  });
});

describe.each(usersFor(0))("as $name", (user) => {
  test("one of the runs that race for a name gets it", TIME_LIMIT, async () => {
    const world = new World(user);
    const argv = [world.bin, "run", "--name", "job", "--", "bash", "-c", "echo ready; read"];
    const runs = numbers(RIVALS).map(() => world.spawn(argv));
    await expect
      .poll(() => runs.every(({ stdout, stderr }) => /ready|still running/.test(stdout + stderr)), LONG)
      .toBe(true);
    expect(runs.filter(({ stdout }) => stdout.includes("ready"))).toHaveLength(1);
    for (const run of runs) run.child.stdin.end("\n");
    await Promise.all(runs.map(({ done }) => done));
    expect(runIds(world.state)).toHaveLength(1);
    await expectNoLeaks(world);
  });

  fullTest("of rival applies to one line, one wins and the rest change nothing", TIME_LIMIT, async () => {
    const world = await new World(user, FILES).commitAll();
    await Promise.all(
      numbers(RIVALS).map((n) => world.inside(`echo ${n} | tee edit.txt own${n}`, ["--name", `r${n}`])),
    );
    const results = await Promise.all(numbers(RIVALS).map((n) => world.cordon(["apply", `r${n}`])));
    const winner = results.findIndex(({ code }) => code === 0);
    expect(results.filter(({ stderr }) => stderr.includes("because of 1 conflict"))).toHaveLength(RIVALS - 1);
    expect(await world.host("cat edit.txt; git status --short")).toBe(`${winner}\n M edit.txt\n?? own${winner}`);
    await expectNoLeaks(world);
  });

  test("an apply that meets the end of its run does not wait for it for ever", TIME_LIMIT, async () => {
    // This git holds the apply up, with the run's lock in its hand, until the test lets it go on.
    const git = `#!/bin/sh
      case "$*" in *index-pack*) (cd "$(dirname "$0")"; : > held; timeout 200 sh -c 'until [ -e go ]; do sleep 0.05; done');; esac
      exec /usr/bin/git "$@"`;
    const world = await new World(user, { ...FILES, "../../slow/git": git }).commitAll();
    world.env.PATH = `${world.root}/slow:${world.env.PATH}`;
    const run = await world.start("echo new > edit.txt; git commit -qam second; echo ready; read");
    const socket = join(world.state, "runs", runIds(world.state)[0], "control.sock");
    const applying = world.cordon(["apply"]);
    await eventually(() => expect(world.has("../../slow/held")).toBe(true));
    run.type("\n");
    await eventually(() => expect(existsSync(socket)).toBe(false));
    world.write({ "../../slow/go": "" });
    expect([(await applying).code, (await run.done).code]).toEqual([0, 0]);
    expect(await world.host("git log --format=%s -1; cat edit.txt")).toBe("second\nnew");
  });
});
