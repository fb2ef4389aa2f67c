import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { USERS, type User, World } from "../e2e/world.ts";
import { draw, fullTest, IS_FULL, SEED, TIME_LIMIT, usersFor } from "./extent.ts";
import { SCRIPTS, type Scene, type Script } from "./kill-scenes.ts";
import { type Entry, type Kill, traced } from "./killing.ts";
import { cgroupsOf, expectNoLeaks, runIds, strayFiles } from "./leaks.ts";
import { describeProject, FILES, recordStatus, WORK } from "./project.ts";

const KILLS_EACH = IS_FULL ? 200 / SCRIPTS.length / USERS.length : 2;
const SHARE_KILLED_TWICE = 1 / 3;
/** About as many steps as the recovery from a kill takes. */
const STEPS_OF_RECOVERY = 24;
/** The line of the record that parts a start from its run. */
const COMMAND_BEGINS = '"type":"process.exec"';

const tally: Record<string, Record<string, number>> = {};

/** What a kill has interrupted, as the disk shows it before any other command has run. */
function tracesOf(world: World, entries: Entry[]) {
  const stray = strayFiles(world.state).join("\n");
  const traces = {
    "left a journal": /^applies\/\d+\.(?!lock)/m.test(stray),
    "left the project half changed": /\.placing$/m.test(stray),
    "left a work folder": readdirSync(world.project).some((name) => name.startsWith(".cordon-")),
    "left a half-made run": /half-made/.test(stray),
    "left unread changes": runIds(world.state).some((id) => existsSync(join(world.state, "runs", id, "stage"))),
    "left a lock or socket": /lock$|sock$/m.test(stray),
    "left cgroups": cgroupsOf(entries).some(existsSync),
    "had eBPF programs": entries.some(({ program }) => program),
    "had a broker": entries.some(({ argv }) => argv?.join().includes("broker")),
  };
  return Object.keys(traces).filter((name) => traces[name]);
}

async function killAndCheck(world: World, scene: Scene, kill: Kill, again: Kill | undefined) {
  const { entries, stdout } = await traced(world, scene.args, kill);
  const seen = ["kills", ...tracesOf(world, entries)];
  if (again) {
    const second = await traced(world, ["diff"], again);
    entries.push(...second.entries);
    if (second.steps >= (again.step as number)) seen.push("recovery killed too");
  }
  const { stderr } = await world.ok("ls");
  expect(stderr).not.toMatch(/cannot|error/i);
  await expectNoLeaks(world, entries);
  seen.push(await scene.check(stdout));
  expect(strayFiles(world.state)).toEqual([]);
  for (const id of runIds(world.state)) {
    const { status } = await recordStatus(join(world.state, "runs", id));
    if (status === "unfinished") seen.push("record unfinished");
  }
  return seen;
}

async function countSteps(world: World, { command }: Script, { args }: Scene) {
  if (command !== "start" && command !== "run") return (await traced(world, args)).steps;
  const { entries, steps } = await traced(world, args, { after: COMMAND_BEGINS });
  return command === "run" ? steps : entries.filter(({ call }) => call).length - steps;
}

async function killRepeatedly(script: Script, user: User, name: string) {
  const world = new World(user, FILES);
  world.env.TMPDIR = join(world.root, "tmp");
  if (!script.hasNoRepository) await world.commitAll();
  await world.host('mkdir "$TMPDIR" "$CORDON_HOME"');
  const scene = await script.prepare(world);
  const inRoot = (text: string) => world.host(text, { cwd: world.root });
  await inRoot("mkdir saved; cp -a state home/app saved");
  await scene.renew?.();
  const steps = await countSteps(world, script, scene);
  tally[script.command] ??= {};
  const counts = tally[script.command];
  for (let round = 0; round < KILLS_EACH; round++) {
    await inRoot("chmod -R u+rwX state; rm -rf state home/app; cp -a saved/state .; cp -a saved/app home");
    await scene.renew?.();
    const random = (purpose: string) => draw(name, round, purpose);
    const manner = (purpose: string) => (random(purpose) < 0.5 ? "before" : "during");
    // One kill in each equal part of the command's steps.
    const step = 1 + Math.floor(((round + random("step")) / KILLS_EACH) * steps);
    const kill: Kill = { step, manner: manner("manner"), after: script.command === "run" ? COMMAND_BEGINS : undefined };
    const again: Kill | undefined =
      random("twice") < SHARE_KILLED_TWICE
        ? { step: 1 + Math.floor(random("again") * STEPS_OF_RECOVERY), manner: manner("second manner") }
        : undefined;
    try {
      for (const trace of await killAndCheck(world, scene, kill, again)) counts[trace] = (counts[trace] ?? 0) + 1;
    } catch (error) {
      const command = IS_FULL ? "npm run test:faults --" : "npm test -- test/faults";
      error.message = `Killed ${kill.manner} step ${step} of ${steps}${again ? `, then at ${again.step}` : ""}.
Repeat with: FUZZ_SEED=${SEED} ${command} -t "${name}"\n${error.message}`;
      throw error;
    }
  }
}

const scripts = SCRIPTS.filter(({ isQuick }) => IS_FULL || isQuick);
for (const [turn, script] of scripts.entries()) {
  for (const user of usersFor(turn)) {
    const name = `${script.title}, killed as ${user.name}`;
    test(`${name}, leaves a whole project, loses no work and leaks nothing`, TIME_LIMIT, () =>
      killRepeatedly(script, user, name),
    );
  }
}

for (const user of USERS) {
  const title = `a lock of git's holds up the rollback of ${user.name}, which then needs nothing of the run`;
  fullTest(title, TIME_LIMIT, async () => {
    const world = await new World(user, FILES).commitAll();
    const old = await describeProject(world);
    await world.inside(WORK, ["--name", "job"]);
    await traced(world, ["apply"], { after: ".placed", step: 1, manner: "before" });
    world.write({ ".git/index.lock": "" });
    expect((await world.ok("rm", "--force", "--records", "job")).stderr).toMatch(/cannot be settled yet.*index\.lock/);
    await world.host("rm .git/index.lock");
    expect((await world.ok("ls")).stderr).toContain("was rolled back");
    expect(await describeProject(world)).toBe(old);
    await expectNoLeaks(world);
  });
}

test("the kills were spread over each command's life", () => {
  console.log(`Kills with seed ${SEED}:`, tally);
  const { start, run, apply, undo, prune } = tally;
  const total = Object.values(tally).reduce((sum, { kills = 0 }) => sum + kills, 0);
  expect(total).toBe(IS_FULL ? 200 : KILLS_EACH * scripts.length);
  const expected = IS_FULL
    ? [
        [start, "left a half-made run", "no run", "had a broker"],
        [run, "left unread changes", "work kept", "record unfinished", "had a broker", "recovery killed too"],
        [apply, "left a journal", "left the project half changed", "wholly old", "wholly new", "recovery killed too"],
        [undo, "left a journal", "left the project half changed", "wholly old", "wholly new"],
        [prune, "left a lock or socket", "pruned", "not pruned"],
      ]
    : [[run, "left a lock or socket"]];
  for (const [counts, ...traces] of expected) expect(Object.keys(counts)).toEqual(expect.arrayContaining(traces));
});
