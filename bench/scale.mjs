// Whether `diff`, `apply`, `report` and `ls` take at most twelve times as long on ten times as much, in bounded memory.
// Usage: [ROUNDS=N] node bench/scale.mjs [PART…]
import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { report } from "./figures.mjs";
import { WORKLOADS, writeRecord } from "./records.mjs";
import { CORDON, env, median, newProject, scratch, untilTidy } from "./support.mjs";

const ROUNDS = Number(process.env.ROUNDS ?? 1);
const [TIMES, MOST_TIMES, MOST_MEGABYTES] = [10, 12, 300];
const FILES_IN_A_FOLDER = 30;
const SAYS_USAGE = `data:text/javascript,process.on("exit",()=>console.error(process.resourceUsage().maxRSS))`;

const count = (number) => number.toLocaleString("en");
const text = (lines, name) =>
  Array.from({ length: lines }, (_, line) => `export const value${line} = compute("${name}");\n`).join("");

/** Runs a command in a project, with its output thrown away unless it is `wanted`. */
function cordon({ project, state }, args, wanted = false) {
  const start = performance.now();
  const { status, stdout, stderr } = spawnSync(process.execPath, ["--import", SAYS_USAGE, CORDON, ...args], {
    cwd: project,
    env: { ...env, ...(state && { CORDON_HOME: state }) },
    stdio: ["ignore", wanted ? "pipe" : "ignore", "pipe"],
    encoding: "utf8",
    maxBuffer: 1 << 28,
  });
  if (status !== 0) throw new Error(`cordon ${args.join(" ")} failed: ${stderr}`);
  const megabytes = (Number(stderr.trim().split("\n").at(-1)) * 1024) / 1e6;
  return { milliseconds: performance.now() - start, megabytes, stdout };
}

function stage(place, script, changes) {
  cordon(place, ["run", "--", "sh", "-ec", script]);
  const staged = JSON.parse(cordon(place, ["diff", "--json"], true).stdout).length;
  if (staged !== changes) throw new Error(`${script} changed ${staged} files, not ${changes}.`);
  return place;
}

/** Of the changes, a third each are edits, deletions and new files. Each file has 100 lines. */
function manyFiles(changes, state) {
  const project = newProject(`files-${changes}${state ? `-${state.split("-").at(-1)}` : ""}`);
  for (const kind of ["edited", "moved"]) {
    for (let file = 0; file < changes / 3; file++) {
      const folder = join(project, kind, `part${Math.floor(file / FILES_IN_A_FOLDER)}`);
      mkdirSync(folder, { recursive: true });
      writeFileSync(join(folder, `${file}.js`), text(100, kind + file));
    }
  }
  const script = "find edited -type f -exec sed -i s/value.5/renamed/ {} +; cp -r moved added; rm -r moved";
  return stage({ project, state }, script, changes);
}

const PARTS = {
  files: {
    usual: 1200,
    unit: "changed files of 4 kB",
    commands: ["diff", "apply", "undo"],
    make: manyFiles,
  },
  text: {
    usual: 25_000,
    unit: "lines in a file, one in 1,000 changed",
    commands: ["diff"],
    make(lines) {
      const project = newProject(`text-${lines}`);
      writeFileSync(join(project, "long.js"), text(lines, "long"));
      return stage({ project }, "sed -i 0~1000s/compute/work/ long.js", 1);
    },
  },
  binary: {
    usual: 5,
    unit: "MB in a new binary file",
    commands: ["diff", "apply", "undo"],
    make: (megabytes) =>
      stage({ project: newProject(`binary-${megabytes}`) }, `head -c ${megabytes}MB /dev/urandom > large`, 1),
  },
  events: {
    usual: 25_000,
    unit: "events",
    commands: ["report"],
    make(events) {
      const place = stage({ project: newProject(`events-${events}`) }, ":", 0);
      const [{ id }] = JSON.parse(cordon(place, ["ls", "--json"], true).stdout);
      writeRecord(id, WORKLOADS["an agent's builds"], events);
      return place;
    },
  },
  runs: {
    usual: 500,
    unit: "runs of 30 changed files",
    commands: ["ls", "diff"],
    make(runs) {
      const place = manyFiles(30, join(scratch, `state-${runs}`));
      const [{ id }] = JSON.parse(cordon(place, ["ls", "--json"], true).stdout);
      for (let copy = 1; copy < runs; copy++) copyRun(join(place.state, "runs"), id, copy);
      return place;
    },
  },
};

/** As if it had run so many seconds earlier. Only what a listing reads is copied. */
function copyRun(runs, original, seconds) {
  const id = randomBytes(6).toString("hex");
  const run = JSON.parse(readFileSync(join(runs, original, "run.json")));
  const startedAt = new Date(Date.parse(run.startedAt) - 1000 * seconds).toISOString();
  cpSync(join(runs, original, "changes/index.json"), join(runs, id, "changes/index.json"));
  writeFileSync(join(runs, id, "run.json"), JSON.stringify({ ...run, id, startedAt }));
}

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS)) {
  if (!PARTS[name]) throw new Error(`There is no part "${name}". Choose from: ${Object.keys(PARTS)}`);
  const { usual, unit, commands, make } = PARTS[name];
  const places = [usual, TIMES * usual].map((size) => make(size));
  await untilTidy();
  execFileSync("sync", ["--file-system", scratch]);
  const rounds = Array.from({ length: ROUNDS }, () =>
    commands.map((command) => places.map((place) => cordon(place, [command]))),
  );
  commands.forEach((command, index) => {
    const of = (size, field) => median(rounds.map((round) => round[index][size][field]));
    const label = `\`${command}\`, ${count(TIMES * usual)} ${unit}, against ${count(usual)}`;
    report(label, of(1, "milliseconds"), { against: of(0, "milliseconds"), unit: "ms", atMost: MOST_TIMES });
    const peak = `Its peak memory, which was ${Math.round(of(0, "megabytes"))} MB`;
    report(peak, of(1, "megabytes"), { unit: "MB", atMost: MOST_MEGABYTES });
  });
}
