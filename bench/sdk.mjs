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
import { PEER_LIBRARY } from "./other-sandboxes.mjs";
import { env, median, newProject, report } from "./support.mjs";

const ROUNDS = 30;
const FLOOD = 100_000;
const IDLE = 200;
const IN_A_ROW = 2000;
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
  for (let round = -5; round < ROUNDS; round++) {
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
  await SandboxManager.initialize({
    network: { allowedDomains: ["example.com"], deniedDomains: [] },
    filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
  });
  const throughPeer = async () => {
    await exited(spawn(await SandboxManager.wrapWithSandbox("true"), { shell: true, env }));
    SandboxManager.cleanupAfterCommand();
  };
  const cold = async () => useAndStop(await driver.create({ policy }));
  const live = await driver.create({ policy });
  const [plain, peer, created, inProject, opening, claimed, further] = await inTurns([
    { work: () => exited(spawn("true", { env })) },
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
  report("one command through the peer / plain spawn", peer, plain, "ms");
  report("create, run true, stop / peer", created, peer, "ms", 1 / 3);
  report("the same in a git project / peer", inProject, peer, "ms");
  report("the same with the npm preset and three rules / peer", opening, peer, "ms");
  report("the same with no rest between / peer", await inARow(cold), await inARow(throughPeer), "ms", 1 / 3);
  report("claim, run true, stop / peer", claimed, peer, "ms", 1 / 6);
  report("a further command / plain spawn", further, plain, "ms", 2);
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
  report(`each of ${IDLE} idle containers: processes / 5 MB`, processes, 5, "MB");
  report("the same with the kernel's share / 5 MB", processes + kernel, 5, "MB", 1);
  await Promise.all(sandboxes.map(({ id }) => driver.stop(id)));
}

async function growth() {
  const after = async (count) => {
    for (let round = 0; round < count; round++) await useAndStop(await driver.create({ policy }));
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
  const [first, last] = [await after(600), await after(IN_A_ROW)];
  report(`heap after ${IN_A_ROW} more sandboxes / before`, last.heap, first.heap, "MB", 1.05);
  report("resident memory, the same", last.rss, first.rss, "MB");
  report("descriptors, the same", last.descriptors, first.descriptors, "", 1);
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
  report(`lost / opened, at ${FLOOD} files a second`, lost, FLOOD * 2, "", 0);
}

const parts = { speed, idle, growth, flood };
try {
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts)) await parts[name]();
} finally {
  await driver.close();
}
