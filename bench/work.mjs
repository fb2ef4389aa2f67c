// An install, a compile and a test run as one command, from its start to its exit, in each sandbox and in none.
// Usage: [ROUNDS=N] node bench/work.mjs [CONTENDER…]
import { execFileSync, spawnSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { report } from "./figures.mjs";
import { underBubblewrap, underPeer } from "./other-sandboxes.mjs";
import { ADDRESSES, newSampleProject, port } from "./sample-project.mjs";
import { CORDON, env, median, policyFile, scratch, timeInTurns, untilTidy } from "./support.mjs";

const ROUNDS = Number(process.env.ROUNDS ?? 7);
const SAY_TIME = "date +time=%s.%N";
const COMMAND = ["sh", "-ec", [SAY_TIME, "npm ci", "npm run build", "npm test", SAY_TIME].join("; ")];
const GOAL = 1.1;

/** Without the preset, nothing of HOME's npm settings is seen inside. */
function passingThrough(project, home) {
  for (const name of [".npmrc", "registry.crt"]) {
    writeFileSync(join(project, name), readFileSync(join(home, name), "utf8").replaceAll(home, project));
  }
  return { allow: [`localhost:${port}`] };
}

function underCordon(policy, command) {
  return [process.execPath, CORDON, "run", "--policy", policyFile(policy), "--", ...command];
}

const CONTENDERS = {
  plain: { wrap: (command) => command },
  bubblewrap: {
    label: "bubblewrap, on the host's network",
    wrap: (command, { project, home }) => underBubblewrap(project, command, { writable: [home], network: true }),
  },
  peer: {
    label: "The peer",
    address: ADDRESSES[1],
    // Its own choice of TMPDIR does not exist.
    wrap: (command, { project, home }) =>
      underPeer(project, ["env", `TMPDIR=${home}`, ...command], {
        writable: [home],
        allow: [`${ADDRESSES[1]}:${port}`],
      }),
  },
  cordon: {
    label: "Cordon",
    goal: GOAL,
    wrap: (command, { project, home }) => underCordon({ network: passingThrough(project, home) }, command),
  },
  preset: {
    label: "Cordon with the `npm` preset",
    goal: GOAL,
    wrap: (command) => underCordon({ network: { allow: ["npm"] } }, command),
  },
  // For anyone else, the row above is this one.
  ...(process.getuid() === 0 && {
    seccomp: {
      label: "Cordon with the preset and an ordinary user's sensor",
      goal: GOAL,
      wrap: (command) => underCordon({ network: { allow: ["npm"] }, observe: { sensor: "seccomp" } }, command),
    },
  }),
};

const names = process.argv.length > 2 ? ["plain", ...process.argv.slice(2)] : Object.keys(CONTENDERS);
const contenders = [...new Set(names)].map((name) => {
  if (!CONTENDERS[name]) throw new Error(`There is no contender "${name}". Choose from: ${Object.keys(CONTENDERS)}`);
  const { wrap, address } = CONTENDERS[name];
  const places = newSampleProject(name, address);
  // A first start reads programs from the disk, and Cordon's lists the project and plans the toolchains.
  timeInTurns([{ argv: wrap(["true"], places), cwd: places.project, env: { HOME: places.home } }], 0, 1);
  return { ...CONTENDERS[name], ...places, name, argv: wrap(COMMAND, places), rounds: [] };
});

/** Each begins with an empty npm cache, no node_modules, and nothing left for the disk to write. */
async function time({ name, argv, project, home }) {
  for (const left of [`${project}/node_modules`, `${project}/dist`, `${home}/.npm`]) {
    rmSync(left, { recursive: true, force: true });
  }
  execFileSync("sync", ["--file-system", scratch]);
  const start = performance.now();
  const { status, stdout, stderr } = spawnSync(argv[0], argv.slice(1), {
    encoding: "utf8",
    cwd: project,
    env: { ...env, HOME: home },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const seconds = (performance.now() - start) / 1000;
  if (status !== 0 || !/Tests.* passed/.test(stdout)) throw new Error(`${argv.join(" ")} failed: ${stdout}${stderr}`);
  await untilTidy();
  const afterwards = (performance.now() - start) / 1000 - seconds;
  const [began, ended] = [...stdout.matchAll(/time=([\d.]+)/g)].map(([, time]) => Number(time));
  const around = seconds - (ended - began);
  console.error(`${name}: ${seconds.toFixed(2)} s, of which ${around.toFixed(2)} before and after the work`);
  return { seconds, around, afterwards };
}

for (let round = 0; round < ROUNDS; round++) {
  // Each round starts with another, so that none always follows the same one.
  const first = round % contenders.length;
  for (const contender of [...contenders.slice(first), ...contenders.slice(0, first)]) {
    contender.rounds.push(await time(contender));
  }
}

const [plain, ...sandboxes] = contenders;
const installed = readdirSync(join(plain.project, "node_modules"), { recursive: true })
  .map((path) => statSync(join(plain.project, "node_modules", path)))
  .filter((stats) => stats.isFile());
report("Files installed", installed.length);
report("Their size", installed.reduce((sum, { size }) => sum + size, 0) / 1e6, { unit: "MB" });
const middle = ({ rounds }, field = "seconds") => median(rounds.map((round) => round[field]));
const plainTimes = plain.rounds.map(({ seconds }) => seconds);
report("With no sandbox, the slowest round against the fastest", Math.max(...plainTimes), {
  against: Math.min(...plainTimes),
  unit: "s",
});
const peer = sandboxes.find(({ name }) => name === "peer");
for (const sandbox of sandboxes) {
  const { label, goal } = sandbox;
  report(`${label}, against no sandbox`, middle(sandbox), { against: middle(plain), unit: "s", atMost: goal });
  if (goal && peer)
    report("The same against the peer", middle(sandbox), { against: middle(peer), unit: "s", atMost: 1 });
  report("Its time before the first step and after the last", middle(sandbox, "around"), { unit: "s" });
  if (goal) report("Its work in the background after that", middle(sandbox, "afterwards"), { unit: "s" });
}
