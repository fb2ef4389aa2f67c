import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

export const CORDON = join(dirname(import.meta.dirname), "bin/cordon");

const root = mkdtempSync(join(tmpdir(), "cordon-bench-"));
process.on("exit", () => rmSync(root, { recursive: true, force: true }));

// Without NODE_EXTRA_CA_CERTS, which triples Node's own start and would flatter every ratio.
export const env = { PATH: process.env.PATH, HOME: process.env.HOME, CORDON_HOME: join(root, "state") };

export function newProject(name) {
  const project = join(root, name);
  mkdirSync(project);
  spawnSync("git", ["init", "--quiet"], { cwd: project, env });
  return project;
}

export function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** The median milliseconds of each command. They take turns, so that a busy moment hits all alike. */
export function timeInTurns(commands, rounds) {
  const times = commands.map(() => []);
  for (let round = -3; round < rounds; round++) {
    commands.forEach(({ args, cwd }, index) => {
      const start = performance.now();
      const { status, stderr } = spawnSync(process.execPath, args, { cwd, env, stdio: ["ignore", "ignore", "pipe"] });
      if (status !== 0) throw new Error(`${args.join(" ")} failed: ${stderr}`);
      if (round >= 0) times[index].push(performance.now() - start);
    });
  }
  return times.map(median);
}

export function report(name, value, base, unit, goal) {
  const ratio = value / base;
  const verdict = goal === undefined ? "" : `goal ${goal.toFixed(2)}: ${ratio <= goal ? "met" : "MISSED"}`;
  const figures = `${value.toFixed(1)} / ${base.toFixed(1)} ${unit}`;
  console.log(`${name.padEnd(52)} ${ratio.toFixed(2).padStart(6)}  ${figures.padEnd(20)} ${verdict}`.trimEnd());
}
