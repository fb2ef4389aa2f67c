import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { billingApi } from "../e2e/capabilities.ts";
import type { World } from "../e2e/world.ts";
import { runIds } from "./leaks.ts";
import { describeAfter, describeProject, WORK } from "./project.ts";

/** A command to kill, in a world that is ready for it. */
export interface Scene {
  args: string[];
  /** For what cannot be copied from one kill to the next. */
  renew?(): Promise<void>;
  /** Checks the project and the staged work, once the next command has run. Names the outcome. */
  check(stdout: string): Promise<string>;
}

export interface Script {
  command: "start" | "run" | "apply" | "undo" | "prune";
  title: string;
  isQuick?: boolean;
  hasNoRepository?: boolean;
  prepare(world: World): Promise<Scene>;
}

async function sides(world: World, work = WORK) {
  return { old: await describeProject(world), fresh: await describeAfter(world, work) };
}

async function expectApplies(world: World, fresh: string, ...run: string[]) {
  await world.ok("apply", ...run);
  expect(await describeProject(world)).toBe(fresh);
}

/** `cordon run`, which has done `WORK` by the time it prints "worked". */
async function running(world: World, flags: string[], rest: string): Promise<Scene> {
  const { old, fresh } = await sides(world);
  return {
    args: ["run", "--name", "job", ...flags, "--", "bash", "-ec", `${WORK}\necho worked\n${rest}`],
    async check(stdout) {
      expect(await describeProject(world)).toBe(old);
      const [id] = runIds(world.state);
      if (stdout.includes("worked")) await expectApplies(world, fresh);
      else if (id) await world.ok("diff");
      else await world.inside("true", ["--name", "job"]);
      expect(existsSync(join(world.state, "runs", `${id}`, "stage"))).toBe(false);
      return stdout.includes("worked") ? "work kept" : id ? "cut short" : "no run";
    },
  };
}

async function withCapability(world: World) {
  const api = await billingApi(world);
  return running(world, api.policy(), `curl -fsS ${api.url}/a ${api.url}/b`);
}

async function continuing(world: World): Promise<Scene> {
  const { old, fresh } = await sides(world);
  await world.inside(WORK);
  return {
    args: ["run", "--continue", "--", "true"],
    async check() {
      expect(await describeProject(world)).toBe(old);
      // The latest run, whichever that is, holds all of the work.
      await expectApplies(world, fresh);
      return runIds(world.state).length > 1 ? "work kept" : "no run";
    },
  };
}

async function applying(world: World, stage: () => Promise<unknown>, work = WORK): Promise<Scene> {
  const { old, fresh } = await sides(world, work);
  await stage();
  return {
    args: ["apply"],
    async check() {
      const found = await describeProject(world);
      if (found === fresh) await world.ok("undo");
      else expect(found).toBe(old);
      if (found === fresh) expect(await describeProject(world)).toBe(old);
      else await expectApplies(world, fresh);
      return found === fresh ? "wholly new" : "wholly old";
    },
  };
}

async function crash(world: World) {
  const live = await world.start(`${WORK}\necho ready; sleep 600`);
  live.child.kill("SIGKILL");
  await live.done;
  await world.ok("ls");
}

async function undoing(world: World): Promise<Scene> {
  const { old, fresh } = await sides(world);
  await world.inside(WORK, ["--apply"]);
  return {
    args: ["undo"],
    async check() {
      const found = await describeProject(world);
      if (found === old) await expectApplies(world, fresh);
      else {
        expect(found).toBe(fresh);
        await world.ok("undo");
        expect(await describeProject(world)).toBe(old);
      }
      return found === old ? "wholly old" : "wholly new";
    },
  };
}

async function pruning(world: World, flags: string[]): Promise<Scene> {
  await world.inside("echo done > applied.txt; git add -A; git commit -qm done", ["--name", "applied", "--apply"]);
  const [applied] = runIds(world.state);
  const { old, fresh } = await sides(world);
  await world.inside(WORK, ["--name", "staged"]);
  return {
    args: ["prune", ...flags],
    async check() {
      expect(await describeProject(world)).toBe(old);
      const isListed = runIds(world.state).includes(applied);
      if (isListed || flags.length === 0)
        expect((await world.ok("diff", "--all", "applied")).stdout).toContain("+done");
      await expectApplies(world, fresh, "staged");
      return existsSync(join(world.state, "runs", applied, "changes")) ? "not pruned" : "pruned";
    },
  };
}

const FIRST_COMMIT = `git init -q .; echo .env >> .git/info/exclude\n${WORK}`;

export const SCRIPTS: Script[] = [
  { command: "start", title: "the first start, with a capability", isQuick: true, prepare: withCapability },
  { command: "start", title: "a start that continues a run", prepare: continuing },
  { command: "run", title: "a plain run", isQuick: true, prepare: (world) => running(world, [], "") },
  { command: "run", title: "a run with a capability", prepare: withCapability },
  {
    command: "apply",
    title: "an apply with commits",
    isQuick: true,
    prepare: (world) => applying(world, () => world.inside(WORK)),
  },
  {
    command: "apply",
    title: "the apply of a killed run",
    prepare: async (world) => ({ ...(await applying(world, async () => {})), renew: () => crash(world) }),
  },
  {
    command: "apply",
    title: "an apply that makes the repository",
    hasNoRepository: true,
    prepare: (world) => applying(world, () => world.inside(FIRST_COMMIT), FIRST_COMMIT),
  },
  { command: "undo", title: "an undo", prepare: undoing },
  { command: "prune", title: "a prune", prepare: (world) => pruning(world, []) },
  { command: "prune", title: "a prune of records", prepare: (world) => pruning(world, ["--records"]) },
];
