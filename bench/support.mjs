import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";

export const CORDON = join(dirname(import.meta.dirname), "bin/cordon");

export const scratch = mkdtempSync(join(tmpdir(), "cordon-bench-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

// Without NODE_EXTRA_CA_CERTS, which triples Node's own start and would flatter every ratio.
export const env = { PATH: process.env.PATH, HOME: process.env.HOME, CORDON_HOME: join(scratch, "state") };

export function newProject(name) {
  const project = join(scratch, name);
  mkdirSync(project);
  spawnSync("git", ["init", "--quiet"], { cwd: project, env });
  return project;
}

let policies = 0;

/** The path of a new policy file, outside any project. */
export function policyFile(policy) {
  const file = join(scratch, `policy-${++policies}.json`);
  writeFileSync(file, JSON.stringify(policy));
  return file;
}

/** The command line that runs `argv` under that policy. */
export function underCordon(policy, argv) {
  return [process.execPath, CORDON, "run", "--quiet", "--policy", policyFile(policy), "--", ...argv];
}

/** Runs the parts of a group that the command line names, or else all. */
export async function runParts(parts) {
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts)) await parts[name]();
}

export function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/**
 * The median milliseconds of each command: a whole `argv`, or `args` for Node, with its `cwd` and any further `env`.
 * They take turns, so that a busy moment hits all alike.
 */
export function timeInTurns(commands, rounds, warmUps = 3) {
  const times = commands.map(() => []);
  for (let round = -warmUps; round < rounds; round++) {
    commands.forEach(({ args, argv = [process.execPath, ...args], cwd, env: more }, index) => {
      const options = { cwd, env: { ...env, ...more }, stdio: ["ignore", "ignore", "pipe"] };
      const start = performance.now();
      const { status, stderr } = spawnSync(argv[0], argv.slice(1), options);
      if (status !== 0) throw new Error(`${argv.join(" ")} failed: ${stderr}`);
      if (round >= 0) times[index].push(performance.now() - start);
    });
  }
  return times.map(median);
}

/** Waits until no run has files left to delete, which would take from the next one's time. */
export async function untilTidy() {
  const live = join(env.CORDON_HOME, "live");
  const deadline = Date.now() + 60_000;
  while (existsSync(live) && readdirSync(live).length > 0) {
    if (Date.now() > deadline) throw new Error(`A run's leftovers are still listed in ${live}.`);
    await setTimeout(20);
  }
}
