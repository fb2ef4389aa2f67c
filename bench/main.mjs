// `npm run bench -- [--write] [GROUP…]` prints each group's figures, and then the goals that were missed.
// With --write it also puts them into docs/performance.md.
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { installAndBuild, ROOT } from "../scripts/steps.mjs";
import { FIGURES_FILE, lineOf, readRows, tableOf } from "./figures.mjs";
import { installOtherSandboxes } from "./other-sandboxes.mjs";
import { describeMachine, writePart } from "./page.mjs";
import { scratch } from "./support.mjs";

const GROUPS = [
  ...["start", "memory", "work", "scale", "sensor", "sdk", "gateway", "broker", "postgres", "mcp"],
  ...["hook", "rules", "record", "report", "console", "cluster", "vm"],
];
const GROUP_LIMIT_MS = 30 * 60_000;

const args = process.argv.slice(2);
const asked = args.filter((arg) => arg !== "--write");
const unknown = asked.find((name) => !GROUPS.includes(name));
if (unknown) {
  console.error(`There is no group "${unknown}". Usage: npm run bench -- [--write] [${GROUPS.join("|")}]…`);
  process.exit(2);
}

/** A group that fails keeps its old table, since a part of one would read as the whole. */
function runGroup(name) {
  const file = join(scratch, `${name}.jsonl`);
  writeFileSync(file, "");
  console.log(`\n${name}`);
  const start = performance.now();
  const { status, signal } = spawnSync("scripts/offline", [process.execPath, `bench/${name}.mjs`], {
    cwd: ROOT,
    env: { ...process.env, [FIGURES_FILE]: file },
    stdio: ["ignore", "inherit", "inherit"],
    timeout: GROUP_LIMIT_MS,
  });
  if (signal === "SIGINT") process.exit(130);
  console.log(`(${Math.round((performance.now() - start) / 1000)} s)`);
  const rows = readRows(file);
  if (status === 0 && rows.length > 0 && args.includes("--write")) {
    writePart(name, tableOf(rows));
    writePart("machine", describeMachine());
  }
  return { name, rows, failed: status !== 0 };
}

installAndBuild();
installOtherSandboxes();
console.log(describeMachine());
const groups = (asked.length > 0 ? asked : GROUPS).map(runGroup);

const goals = groups.flatMap(({ name, rows }) =>
  rows.filter((row) => row.goal).map((row) => ({ ...row, group: name })),
);
const missed = goals.filter((row) => !row.met);
console.log(`\n${goals.length - missed.length} of ${goals.length} goals met.`);
for (const row of missed) console.log(`${row.group.padEnd(9)}${lineOf(row)}`);
for (const { name, rows, failed } of groups) {
  if (failed) console.log(`${name}: the group FAILED.`);
  else if (rows.length === 0) console.log(`${name}: skipped.`);
}
if (groups.some(({ failed }) => failed)) process.exitCode = 1;
