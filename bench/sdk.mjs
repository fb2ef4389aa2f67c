// The SDK in a warm process: its speed beside a plain spawn and a peer's library, and what its sandboxes hold.
// `node bench/sdk.mjs speed idle growth flood` picks parts.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { build, stop } from "esbuild";
import { ROOT } from "../scripts/steps.mjs";
import { report } from "./figures.mjs";
import { PEER_LIBRARY, peerSettings, underBubblewrap } from "./other-sandboxes.mjs";
import { env, median, newProject, runParts } from "./support.mjs";

const ROUNDS = 11;
const FLOOD = 100_000;
const IDLE = 200;
const [FURTHER, LANES] = [2000, 4];
/** Lets the kernel, and each side, finish what the last round left to do. */
const REST_MS = 40;

// The warm pool is the driver's, and no part of the package's surface.
const outdir = join(ROOT, "dist/bench");
const banner = {
  js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
};
const entryPoints = [join(ROOT, "src/sdk/local/driver.ts")];
await build({ entryPoints, outdir, banner, bundle: true, splitting: true, format: "esm", platform: "node" });
await stop();
const { LocalDriver } = await import(join(outdir, "driver.js"));

const cwd = newProject("sdk");
const host = { cwd, env, home: env.HOME, user: "bench", stateDir: env.CORDON_HOME };
const driver = new LocalDriver(host);
const policy = { network: { allow: ["example.com"] } };
const rules = ["a", "b", "c"].map((name) => ({ name, on: "http", when: `action.path == "/${name}"`, then: "deny" }));
const openingTls = { network: { allow: ["npm"] }, rules };

async function runTrue(id) {
  const command = await driver.startCommand(id, { cmd: "true" });
  const { exitCode } = await driver.getCommand(id, command.id, { wait: true });
  if (exitCode !== 0) throw new Error(`true ended with ${exitCode}.`);
}

async function useAndStop({ id }) {
  await runTrue(id);
  await driver.stop(id);
}

async function exited(child) {
  const [code] = await once(child, "close");
  if (code !== 0) throw new Error(`${child.spawnargs.join(" ")} ended with ${code}.`);
}

/** The median milliseconds of each. They take turns, and `before` is not timed. */
async function inTurns(cases) {
  const times = cases.map(() => []);
  for (let round = -3; round < ROUNDS; round++) {
    for (const [index, { before, work }] of cases.entries()) {
      const prepared = await before?.();
      await sleep(REST_MS);
      const start = performance.now();
      await work(prepared);
      if (round >= 0) times[index].push(performance.now() - start);
    }
  }
  return times.map(median);
}

async function speed() {
  process.chdir(cwd);
  const { SandboxManager } = await import(PEER_LIBRARY);
  await SandboxManager.initialize(peerSettings(cwd, { allow: policy.network.allow }));
  const [bwrap, ...confined] = underBubblewrap(cwd, ["true"]);
  // With a socket as its stdin, which is what Node's pipes are, the peer's bash would first run ~/.bashrc.
  const throughPeer = async () => {
    await exited(spawn(await SandboxManager.wrapWithSandbox("true"), { shell: true, env, stdio: "ignore" }));
    SandboxManager.cleanupAfterCommand();
  };
  const cold = async () => useAndStop(await driver.create({ policy }));
  const live = await driver.create({ policy });
  const [plain, bubblewrap, peer, created, inProject, opening, claimed, further] = await inTurns([
    { work: () => exited(spawn("true", { env })) },
    { work: () => exited(spawn(bwrap, confined, { env })) },
    { work: throughPeer },
    { work: cold },
    { work: async () => useAndStop(await driver.create({ policy, project: "." })) },
    { work: async () => useAndStop(await driver.create({ policy: openingTls })) },
    { before: () => driver.warm({ policy }), work: async (warm) => useAndStop(await warm.claim()) },
    { work: () => runTrue(live.id) },
  ]);
  await driver.stop(live.id);
  const inARow = async (work) => {
    const start = performance.now();
    for (let round = 0; round < ROUNDS; round++) await work();
    return (performance.now() - start) / ROUNDS;
  };
  const unit = "ms";
  report("`true` under bubblewrap, against a plain spawn", bubblewrap, { against: plain, unit });
  report("`true` through the peer's library, against a plain spawn", peer, { against: plain, unit });
  report("The peer, against create, run `true` and stop", peer, { against: created, unit, atLeast: 3 });
  report("The same with no rest between, as means", await inARow(throughPeer), {
    against: await inARow(cold),
    unit,
    atLeast: 3,
  });
  report("The same in an empty git project", peer, { against: inProject, unit });
  report("The same with the `npm` preset and three rules", peer, { against: opening, unit });
  report("The peer, against claim a warm sandbox, run `true` and stop", peer, { against: claimed, unit, atLeast: 6 });
  report("A further command, against a plain spawn", further, { against: plain, unit, atMost: 2 });
  await SandboxManager.reset();
}

function collect() {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
}

const kilobytes = (file, field) => Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(readFileSync(file, "utf8"))[1]);

function withDescendants(pid) {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
  return [pid, ...children.flatMap(withDescendants)];
}

/** Of this process and all below it, and all that the kernel has taken for itself, on the whole machine. */
function megabytesHeld() {
  collect();
  const isLive = (pid) => !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  const ofProcesses = withDescendants(process.pid)
    .filter(isLive)
    .map((pid) => kilobytes(`/proc/${pid}/smaps_rollup`, "Pss"));
  const ofKernel = ["Slab", "KernelStack", "PageTables", "Percpu", "VmallocUsed"].map((field) =>
    kilobytes("/proc/meminfo", field),
  );
  return [ofProcesses, ofKernel].map((all) => all.reduce((sum, one) => sum + one) / 1024);
}

async function idle() {
  await useAndStop(await driver.create({ policy }));
  await sleep(1000);
  const before = megabytesHeld();
  const sandboxes = [];
  while (sandboxes.length < IDLE) {
    sandboxes.push(await driver.create({ policy }));
    await runTrue(sandboxes.at(-1).id);
  }
  await sleep(3000);
  const [processes, kernel] = megabytesHeld().map((held, index) => (held - before[index]) / IDLE);
  report(`Each of ${IDLE} idle containers that have run a command`, processes + kernel, { unit: "MB", atMost: 5 });
  report("The kernel's share of that", kernel, { unit: "MB" });
  await Promise.all(sandboxes.map(({ id }) => driver.stop(id)));
}

async function growth() {
  const after = async (count) => {
    const lane = async () => {
      for (let round = 0; round < count / LANES; round++) await useAndStop(await driver.create({ policy }));
    };
    await Promise.all(Array.from({ length: LANES }, lane));
    await sleep(500);
    collect();
    const { heapUsed, external, rss } = process.memoryUsage();
    return {
      heap: (heapUsed + external) / 2 ** 20,
      rss: rss / 2 ** 20,
      descriptors: readdirSync("/proc/self/fd").length,
    };
  };
  // By then the driver keeps as many ended commands as it ever will.
  const [first, last] = [await after(600), await after(FURTHER)];
  report("Heap after 2,000 more sandboxes, against that after 600", last.heap, {
    against: first.heap,
    unit: "MB",
    atMost: 1.05,
  });
  report("Resident memory, the same", last.rss, { against: first.rss, unit: "MB" });
  report("Descriptors, the same", last.descriptors, { against: first.descriptors, atMost: 1 });
}

/** The SDK's sandboxes have a smaller eBPF ring than the command's. */
async function flood() {
  execFileSync("cc", ["-O2", "-o", join(cwd, "flood"), join(ROOT, "test/observe/flood.c")]);
  const { id } = await driver.create({ project: "." });
  const command = await driver.startCommand(id, { cmd: "./flood", args: [FLOOD * 2, FLOOD, "/tmp", 100].map(String) });
  await driver.getCommand(id, command.id, { wait: true });
  await driver.stop(id);
  let lost = 0;
  for await (const event of driver.events(id)) if (event.type === "sensor.lost") lost += event.count;
  report("Events lost in two seconds of 100,000 opens a second", lost, { atMost: 0 });
}

try {
  await runParts({ speed, idle, growth, flood });
} finally {
  await driver.close();
}
