// What each sensor adds to real work and to a start, and whether it keeps up with a flood.
// Usage: [ROUNDS=N] node bench/sensor.mjs [PART…]
import { execFileSync } from "node:child_process";
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../scripts/steps.mjs";
import { report } from "./figures.mjs";
import { CORDON, env, newProject, timeInTurns } from "./support.mjs";

const [WORK_ROUNDS, START_ROUNDS] = [Number(process.env.ROUNDS ?? 3), 9];
const [FLOOD, FLOOD_RATE] = [200_000, 100_000];
const GOALS = process.getuid() === 0 ? { ebpf: 1.02, seccomp: 1.1 } : { seccomp: 1.1 };
const SENSORS = Object.keys(GOALS);
const NAMES = { ebpf: "eBPF", seccomp: "seccomp" };
/** They depend on nothing, so they install with no registry. */
const PACKAGES = ["zod", "yaml", "commander", "ws"];

function runWith(sensor, project, script) {
  const policy = join(project, `../${sensor}.json`);
  writeFileSync(policy, JSON.stringify({ observe: { sensor } }));
  return { args: [CORDON, "run", "--policy", policy, "--", "sh", "-ec", script], cwd: project };
}

function compare(name, project, script, rounds, goals = GOALS) {
  const commands = ["none", ...SENSORS].map((sensor) => runWith(sensor, project, script));
  // The first run in a project lists its folders.
  timeInTurns([runWith("none", project, script)], 0, 1);
  const [without, ...times] = timeInTurns(commands, rounds, 0);
  for (const [index, sensor] of SENSORS.entries()) {
    const label = `${name} with ${NAMES[sensor]}, against no sensor`;
    report(label, times[index], { against: without, unit: "ms", atMost: goals[sensor] });
  }
}

const benchmarks = {
  start: () => compare("A start", newProject("empty"), ":", START_ROUNDS, {}),

  install() {
    const project = newProject("install");
    writeFileSync(join(project, "package.json"), "{}");
    for (const name of PACKAGES) {
      execFileSync("tar", ["-czf", join(project, `${name}.tgz`), "-C", join(ROOT, "node_modules"), name]);
    }
    const script = "npm install --offline --ignore-scripts --no-audit --no-fund ./*.tgz";
    // What is installed is removed, or storing it would hide the sensor's share.
    compare("`npm install`", project, `${script}; rm -r node_modules`, WORK_ROUNDS);
  },

  compile() {
    const project = newProject("compile");
    cpSync(join(ROOT, "native"), project, { recursive: true });
    compare("Compiling C", project, "cc -O2 -D_GNU_SOURCE -r sensor-[c-f]*.c -o /tmp/part.o", 2 * WORK_ROUNDS + 1);
  },

  test() {
    const project = newProject("test");
    for (const part of ["src", "test/core", "test/support", "package.json"]) {
      cpSync(join(ROOT, part), join(project, part), { recursive: true });
    }
    // Hard links are quicker, but cannot lead to another disk.
    const copy = 'cp -al "$0" . || { rm -r node_modules; cp -a "$0" .; }';
    execFileSync("sh", ["-c", copy, join(ROOT, "node_modules")], { cwd: project, stdio: "ignore" });
    compare("A test run", project, "node_modules/.bin/vitest run --no-cache glob units", WORK_ROUNDS);
  },

  flood() {
    const project = newProject("flood");
    execFileSync("cc", ["-O2", join(ROOT, "test/observe/flood.c"), "-o", join(project, "flood")]);
    const node = (args) =>
      execFileSync(process.execPath, args, { cwd: project, env, stdio: "pipe", maxBuffer: 1 << 28 });
    for (const sensor of SENSORS) {
      const rate = Number(node(runWith(sensor, project, `./flood ${FLOOD} ${FLOOD_RATE * 1.1} /dev/shm 1000`).args));
      const events = `${node([CORDON, "log", "--json"])}`.trim().split("\n").map(JSON.parse);
      const total = (type) => events.reduce((sum, event) => sum + (type(event) ? (event.count ?? 1) : 0), 0);
      const seen = total((event) => event.type === "file.write" || event.access === "write");
      const lost = total((event) => event.type === "sensor.lost");
      report(`Opens a second in a flood with ${NAMES[sensor]}`, rate, { atLeast: FLOOD_RATE });
      report(`Of its ${FLOOD.toLocaleString("en")}, lost or not seen`, Math.max(lost, Math.abs(FLOOD - seen)), {
        atMost: 0,
      });
    }
  },
};

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(benchmarks)) benchmarks[name]();
