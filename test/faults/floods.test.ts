import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { eventually, type Live, World } from "../e2e/world.ts";
import { fullTest, IS_FULL, TIME_LIMIT, usersFor } from "./extent.ts";
import { expectNoLeaks, runIds } from "./leaks.ts";
import { recordStatus } from "./project.ts";

// Each of these ends by itself, and stays small, even if the limit that it meets is broken.
const FORKS = IS_FULL ? 3000 : 150;
/** 60 at most are alive at once, and 20 may be. */
const FORK_STORM = `exec python3 -uc '
import os, signal, time
signal.alarm(200)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
alive, refused = [], 0
for count in range(${FORKS * 2}):
    if count == ${FORKS}: print("refused", refused, "ready")
    is_full = len(alive) == 60
    try:
        if not is_full:
            alive.append(os.fork())
            if alive[-1] == 0: time.sleep(200); os._exit(0)
    except OSError: refused += 1; is_full = True
    if is_full: os.kill(alive[0], 9); os.waitpid(alive.pop(0), 0)
time.sleep(200)'`;
/** One process at a time, of 256 MiB. */
const MEMORY_HOG = `for round in $(seq ${IS_FULL ? 20 : 2}); do python3 -c 'b"x" * (256 << 20)'; echo "hog $?"; done
echo ready; timeout 200 sleep 200`;
const FLOOD_BYTES = (IS_FULL ? 1024 : 256) * 2 ** 20;
const FLOOD = `echo ready >&2; timeout 200 head -c ${FLOOD_BYTES} /dev/zero`;
const READERS = {
  fast: "wc -c",
  slow: "(for n in $(seq 50); do sleep 0.1; dd bs=1k count=1 iflag=fullblock status=none; done; cat) | wc -c",
};
/** Well above what an idle supervisor takes, and below any flood. */
const MOST_MEMORY = 200 << 20;

function peakMemory(pid: number) {
  return Number(/^VmHWM:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) * 1024;
}

function supervisorOf(world: World) {
  const runs = runIds(world.state).map((id) =>
    JSON.parse(readFileSync(join(world.state, "runs", id, "run.json"), "utf8")),
  );
  return Number.parseInt(runs.find(({ name }) => name === "wild").supervisor, 10);
}

function startWild(world: World, script: string, limits = {}) {
  const flags = ["--name", "wild", ...world.policy({ limits })];
  return world.spawn([world.bin, "run", ...flags, "--", "bash", "-c", `echo kept > note; ${script}`]);
}

/** While the wild run is at it. `release` lets its output go, without which the command cannot exit. */
async function expectUnderControl(world: World, wild: Live, release = () => {}) {
  if (IS_FULL) {
    expect(await world.inside("echo calm | tee neighbour", ["--name", "neighbour"])).toBe("calm");
    expect((await world.ok("diff", "wild")).stdout).toContain("+kept");
  }
  expect(peakMemory(supervisorOf(world))).toBeLessThan(MOST_MEMORY);
  expect((await world.ok("stop", "wild")).stderr).toContain("stopped");
  expect((await world.ok("diff", "wild")).stdout).toContain("+kept");
  release();
  await wild.done;
  for (const id of runIds(world.state))
    expect((await recordStatus(join(world.state, "runs", id))).status).toBe("intact");
  await expectNoLeaks(world);
}

describe.each(usersFor(1))("as $name", (user) => {
  test("a fork storm stays within its limit, and can be stopped", TIME_LIMIT, async () => {
    const world = new World(user);
    const wild = startWild(world, FORK_STORM, { processes: 20 });
    await expect.poll(() => wild.stdout, TIME_LIMIT).toContain("ready");
    expect(Number(/refused (\d+)/.exec(wild.stdout)?.[1])).toBeGreaterThan(FORKS / 4);
    await expectUnderControl(world, wild);
  });

  test("a flood that nobody reads holds up only the workload", TIME_LIMIT, async () => {
    const world = new World(user);
    const wild = startWild(world, `${FLOOD}; echo "all written" >&2`);
    wild.child.stdout.removeAllListeners("data").pause();
    await wild.sees("ready");
    await eventually(() => expect(wild.child.stdout.readableLength).toBeGreaterThan(0));
    await expectUnderControl(world, wild, () => wild.child.stdout.resume());
    expect(wild.stderr).not.toContain("all written");
  });

  fullTest("a flood whose reader goes away ends with SIGPIPE, and the changes are kept", TIME_LIMIT, async () => {
    const world = new World(user);
    const script = `"$CORDON" run -- bash -c 'echo kept > note; ${FLOOD}' | head -c 1000000 | wc -c; echo "\${PIPESTATUS[0]}"`;
    expect(await world.host(script)).toBe("1000000\n141");
    expect((await world.ok("diff")).stdout).toContain("+kept");
    await expectNoLeaks(world);
  });

  for (const [pace, reader] of Object.entries(READERS))
    fullTest(`all of a flood reaches a ${pace} reader, in bounded memory`, TIME_LIMIT, async () => {
      const world = new World(user);
      const run = `"$CORDON" run --name wild -- bash -c 'echo kept > note; ${FLOOD}; echo "all written" >&2; sleep 200'`;
      const wild = world.spawn(["bash", "-c", `${run} | ${reader}`], { env: { CORDON: world.bin } });
      await expect.poll(() => wild.stderr, TIME_LIMIT).toContain("all written");
      await expectUnderControl(world, wild);
      expect(Number(wild.stdout)).toBe(FLOOD_BYTES);
    });
});

describe.each(usersFor(0))("as $name", (user) => {
  test("a memory hog is killed each time, and nothing else is", TIME_LIMIT, async () => {
    const world = new World(user);
    const wild = startWild(world, MEMORY_HOG, { memory: "64MiB" });
    await expect.poll(() => wild.stdout + wild.stderr, TIME_LIMIT).toMatch(/ready|cannot be enforced/);
    if (!wild.stdout) {
      // With no cgroup open to this user, the limit is refused and the hog never starts.
      expect(user.uid).not.toBe(0);
      return expect((await wild.done).code).toBe(125);
    }
    expect(new Set(wild.stdout.match(/hog \d+/g))).toEqual(new Set(["hog 137"]));
    await expectUnderControl(world, wild);
  });
});
