// An install, a compile and a test run as one command, from its start to its exit, in each sandbox and in none.
// Usage: [ROUNDS=N] node bench/work.mjs [CONTENDER…]
import { execFileSync, spawnSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { report } from "./figures.mjs";
import { underBubblewrap, underPeer } from "./other-sandboxes.mjs";
import { ADDRESSES, newSampleProject, port } from "./sample-project.mjs";
import { CORDON, env, median, scratch, untilTidy } from "./support.mjs";

const ROUNDS = Number(process.env.ROUNDS ?? 3);
const SAY_TIME = "date +time=%s.%N";
const COMMAND = ["sh", "-ec", [SAY_TIME, "npm ci", "npm run build", "npm test", SAY_TIME].join("; ")];
const GOAL = 1.1;

function underCordon(sensor) {
  const policy = join(scratch, `${sensor}.json`);
  writeFileSync(policy, JSON.stringify({ network: { allow: ["npm"] }, observe: { sensor } }));
  return [process.execPath, CORDON, "run", "--policy", policy, "--", ...COMMAND];
}

const CONTENDERS = {
  plain: { argv: () => COMMAND },
  bubblewrap: {
    label: "bubblewrap, on the host's network",
    argv: ({ project, home }) => underBubblewrap(project, COMMAND, { writable: [home], network: true }),
  },
  peer: {
    label: "The peer",
    address: ADDRESSES[1],
    // Its own choice of TMPDIR does not exist.
    argv: ({ project, home }) =>
      underPeer(project, ["env", `TMPDIR=${home}`, ...COMMAND], {
        writable: [home],
        allow: [`${ADDRESSES[1]}:${port}`],
      }),
  },
  cordon: { label: "Cordon", goal: GOAL, argv: () => underCordon("auto") },
  // For anyone else, the row above is this one.
  ...(process.getuid() === 0 && {
    seccomp: { label: "Cordon with an ordinary user's sensor", goal: GOAL, argv: () => underCordon("seccomp") },
  }),
};

const names = process.argv.length > 2 ? ["plain", ...process.argv.slice(2)] : Object.keys(CONTENDERS);
const contenders = [...new Set(names)].map((name) => {
  if (!CONTENDERS[name]) throw new Error(`There is no contender "${name}". Choose from: ${Object.keys(CONTENDERS)}`);
  const places = newSampleProject(name, CONTENDERS[name].address);
  return { ...CONTENDERS[name], ...places, name, argv: CONTENDERS[name].argv(places), rounds: [] };
});

/** Of the processes that this one has waited for. The kernel counts in hundredths. */
function cpuSeconds() {
  const fields = readFileSync("/proc/self/stat", "utf8").split(") ").at(-1).split(" ");
  return (Number(fields[13]) + Number(fields[14])) / 100;
}

/** Each begins with an empty npm cache, no node_modules, and nothing left for the disk to write. */
async function time({ name, argv, project, home }) {
  for (const left of [`${project}/node_modules`, `${project}/dist`, `${home}/.npm`]) {
    rmSync(left, { recursive: true, force: true });
  }
  await untilTidy();
  execFileSync("sync", ["--file-system", scratch]);
  const [start, cpuBefore] = [performance.now(), cpuSeconds()];
  const { status, stdout, stderr } = spawnSync(argv[0], argv.slice(1), {
    encoding: "utf8",
    cwd: project,
    env: { ...env, HOME: home },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const seconds = (performance.now() - start) / 1000;
  if (status !== 0 || !/Tests.* passed/.test(stdout)) throw new Error(`${argv.join(" ")} failed: ${stdout}${stderr}`);
  const [began, ended] = [...stdout.matchAll(/time=([\d.]+)/g)].map(([, time]) => Number(time));
  const [around, cpu] = [seconds - (ended - began), cpuSeconds() - cpuBefore];
  console.error(`${name}: ${seconds.toFixed(2)} s, ${around.toFixed(2)} around the work, ${cpu.toFixed(1)} of CPU`);
  return { seconds, around };
}

for (let round = 0; round < ROUNDS; round++) {
  // Each round starts with another, so that none always follows the same one.
  const first = round % contenders.length;
  for (const contender of [...contenders.slice(first), ...contenders.slice(0, first)]) {
    contender.rounds.push(await time(contender));
  }
}
await untilTidy();

const [plain, ...sandboxes] = contenders;
const installed = readdirSync(join(plain.project, "node_modules"), { recursive: true })
  .map((path) => statSync(join(plain.project, "node_modules", path)))
  .filter((stats) => stats.isFile());
report("Files installed", installed.length);
report("Their size", installed.reduce((sum, { size }) => sum + size, 0) / 1e6, { unit: "MB" });
const middle = ({ rounds }, field = "seconds") => median(rounds.map((round) => round[field]));
const peer = sandboxes.find(({ name }) => name === "peer");
for (const sandbox of sandboxes) {
  const { label, goal } = sandbox;
  report(`${label}, against no sandbox`, middle(sandbox), { against: middle(plain), unit: "s", atMost: goal });
  if (goal && peer)
    report("The same against the peer", middle(sandbox), { against: middle(peer), unit: "s", atMost: 1 });
  report("Its time before the first step and after the last", middle(sandbox, "around"), { unit: "s" });
}
