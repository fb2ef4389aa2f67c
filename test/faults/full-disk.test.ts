import { release } from "node:os";
import { join } from "node:path";
import { describe, expect, type TestContext, test } from "vitest";
import { billingApi } from "../e2e/capabilities.ts";
import type { Result, User } from "../e2e/world.ts";
import { fullTest, IS_FULL, TIME_LIMIT, usersFor } from "./extent.ts";
import { runIds, strayFiles } from "./leaks.ts";
import { describeAfter, describeProject, recordStatus, WORK } from "./project.ts";
import { CrampedWorld, type SmallDisk } from "./small-disk.ts";

const MOST_PAGES = 200;
/** A limit that the small disk never reaches, so that the disk is what gives out. */
const NO_DISK_LIMIT = { limits: { disk: "1GiB" } };

async function cramped(user: User, context: TestContext) {
  const [major, minor] = release().split(".").map(Number);
  context.skip(major * 100 + minor < 606, "a tmpfs can hold an overlay's writes only from Linux 6.6 on");
  const world = await CrampedWorld.create(user);
  return { world, old: await describeProject(world), fresh: await describeAfter(world, WORK) };
}

function expectNamesTheCause({ code, stderr }: Result) {
  expect(code, stderr).toBe(125);
  expect(stderr).toMatch(/no space left on device|disk .*is full/i);
  expect(stderr).toMatch(/free (some )?space/i);
  expect(stderr).not.toMatch(/^cordon: +at |node:internal/m);
}

async function expectSound(world: CrampedWorld) {
  expect(strayFiles(world.state)).toEqual([]);
  for (const id of runIds(world.state)) await recordStatus(join(world.state, "runs", id));
}

/**
 * Tries with no room, and then with one page more each time, so that each write in turn is the one that fails.
 * `attempt` says whether the command got through. The quick share takes only the given amounts.
 */
async function squeeze(disk: SmallDisk, quick: number[], attempt: () => Promise<boolean>) {
  let failures = 0;
  for (const pages of IS_FULL ? Array(MOST_PAGES).keys() : [...quick, MOST_PAGES]) {
    disk.leave(pages);
    const isThrough = await attempt().catch((error) => {
      error.message = `With ${pages} free pages: ${error.message}`;
      throw error;
    });
    disk.free();
    if (isThrough) return expect(failures).toBeGreaterThan(0);
    failures++;
  }
  expect.unreachable("It failed even with room.");
}

describe.each(usersFor(0))("as $name", (user) => {
  test("a start with no room runs nothing and leaves nothing", TIME_LIMIT, async (context) => {
    const { world } = await cramped(user, context);
    const flags = world.policy(NO_DISK_LIMIT);
    await squeeze(world.disks.state, [3], async () => {
      const result = await world.run("echo ran", flags);
      if (result.code !== 0) expectNamesTheCause(result);
      if (result.stdout === "") expect(runIds(world.state)).toEqual([]);
      await expectSound(world);
      if (result.code !== 0) await world.host('chmod -Rf u+rwX "$CORDON_HOME" || true; rm -rf "$CORDON_HOME"');
      return result.code === 0;
    });
  });

  test("a run whose export finds no room says so, and all of its work comes out later", TIME_LIMIT, async (context) => {
    const { world, old, fresh } = await cramped(user, context);
    const flags = world.policy(NO_DISK_LIMIT);
    const live = await world.start(`${WORK}\necho ready; read`, flags);
    world.disks.state.leave(0);
    live.type("\n");
    expectNamesTheCause(await live.done);
    await squeeze(world.disks.state, [4], async () => {
      const result = await world.cordon(["diff"]);
      if (result.code !== 0) expectNamesTheCause(result);
      await expectSound(world);
      return result.code === 0;
    });
    expect(await describeProject(world)).toBe(old);
    await world.ok("apply");
    expect(await describeProject(world)).toBe(fresh);
    await expectSound(world);
  });
});

describe.each(usersFor(1))("as $name", (user) => {
  for (const name of ["project", "state"] as const) {
    const title = `an apply and an undo with no room for the ${name} happen whole or not at all`;
    (name === "project" ? test : fullTest)(title, TIME_LIMIT, async (context) => {
      const { world, old, fresh } = await cramped(user, context);
      await world.inside(WORK);
      for (const [command, before, after, quick] of [
        ["apply", old, fresh, [9]],
        ["undo", fresh, old, [0]],
      ] as const) {
        await squeeze(world.disks[name], [...quick], async () => {
          const result = await world.cordon([command]);
          world.disks[name].free();
          if (result.code !== 0) expectNamesTheCause(result);
          expect(await describeProject(world), result.stderr).toBe(result.code === 0 ? after : before);
          await expectSound(world);
          return result.code === 0;
        });
      }
    });
  }

  test(
    "what cannot be recorded is denied or counted, and a run goes on once there is room",
    TIME_LIMIT,
    async (context) => {
      const { world } = await cramped(user, context);
      const api = await billingApi(world);
      const call = (path: string) => `curl -fs ${api.url}/${path} || echo -n refused`;
      // The record's last page has room for a few lines, and these programs use it up.
      const script = `${call("before")}; echo ready; read; for n in $(seq 40); do /bin/true; done; sleep 0.5
      ${call("full")}; echo " then"; read; ${call("after")}; echo kept > note`;
      const live = await world.start(script, api.policy({}, NO_DISK_LIMIT));
      world.disks.state.leave(0);
      live.type("\n");
      await live.sees(" then");
      world.disks.state.free();
      live.type("\n");
      const result = await live.done;
      expect(result.stdout).toBe("welcomeready\nrefused then\nwelcome");
      expect(api.requests).toEqual(["GET /v1/before", "GET /v1/after"]);
      expectNamesTheCause(result);
      const events = await world.events();
      const losses = events.filter(({ type }) => type === "sensor.lost");
      expect(losses.reduce((sum, { count }) => sum + count, 0)).toBeGreaterThan(10);
      expect(events.at(-1)).toMatchObject({ type: "run.end", error: expect.stringContaining("no space left") });
      expect((await world.ok("diff")).stdout).toContain("+kept");
      await expectSound(world);
    },
  );

  fullTest("a run that fills the disk itself can be stopped and removed", TIME_LIMIT, async (context) => {
    const { world } = await cramped(user, context);
    await world.inside("echo earlier > note", ["--name", "earlier"]);
    await world.inside("echo done > other", ["--name", "applied", "--apply"]);
    const flags = ["--name", "hog", ...world.policy(NO_DISK_LIMIT)];
    const live = await world.start("head -c 16M /dev/zero > big; echo ready; sleep 600", flags);
    await world.ok("stop", "hog");
    expect((await live.done).stderr).toMatch(/no space left/i);
    world.disks.state.leave(0);
    const pruning = await world.cordon(["prune"]);
    expectNamesTheCause(pruning);
    expect(pruning.stderr).toContain("--records");
    expect((await world.ok("diff", "earlier")).stdout).toContain("+earlier");
    await world.ok("rm", "--force", "--records", "hog");
    await world.ok("apply", "earlier");
    await expectSound(world);
  });

  fullTest("a run needs no room on the project's disk", TIME_LIMIT, async (context) => {
    const { world, fresh } = await cramped(user, context);
    world.disks.project.leave(0);
    await world.inside(WORK);
    world.disks.project.free();
    await world.ok("apply");
    expect(await describeProject(world)).toBe(fresh);
  });
});
