// Whether `cordon report` reads a long record in bounded memory, and in time that is linear in its length.
import { spawnSync } from "node:child_process";
import { report } from "./figures.mjs";
import { WORKLOADS, writeRecord } from "./records.mjs";
import { CORDON, env, newProject } from "./support.mjs";

const [SHORT, LONG] = [200_000, 1_000_000];
const SAYS_USAGE = `data:text/javascript,process.on("exit",()=>console.error(JSON.stringify(process.resourceUsage())))`;

const project = newProject("report");
const cordon = (args, node = []) =>
  spawnSync(process.execPath, [...node, CORDON, ...args], { cwd: project, env, encoding: "utf8", maxBuffer: 1 << 30 });
cordon(["run", "--", "true"]);
const [{ id }] = JSON.parse(cordon(["ls", "--json"]).stdout);

function measure(workload, length) {
  writeRecord(id, workload, length);
  const { status, stdout, stderr } = cordon(["report", "--json"], ["--import", SAYS_USAGE]);
  if (status !== 0 || JSON.parse(stdout).counts.events !== length) throw new Error(`report failed: ${stderr}`);
  const { userCPUTime, systemCPUTime, maxRSS } = JSON.parse(stderr);
  return { microseconds: (userCPUTime + systemCPUTime) / length, megabytes: (maxRSS * 1024) / 1e6 };
}

for (const [name, workload] of Object.entries(WORKLOADS)) {
  const [short, long] = [measure(workload, SHORT), measure(workload, LONG)];
  report(`Peak memory of \`report\` on a million events: ${name}`, long.megabytes, { unit: "MB", atMost: 300 });
  report(`CPU time for each, against that on 200,000: ${name}`, long.microseconds, {
    against: short.microseconds,
    unit: "µs",
    atMost: 1.2,
  });
}
