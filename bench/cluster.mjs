// A replica on the tests' cluster: its own work for each sandbox, and a warm claim beside a single server's create.
// `node bench/cluster.mjs scale claim` picks parts.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { Agent } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { build, stop } from "esbuild";
import { ROOT } from "../scripts/steps.mjs";
import { report } from "./figures.mjs";
import { CORDON, env, median, newProject } from "./support.mjs";

const [FEW, MANY, AT_ONCE, ROUNDS] = [20, 200, 4, 5];
const IDLE_MS = 4000;
/** A record is sealed five seconds after its last event, which is part of the start's cost. */
const SEALED_MS = 5500;
const IN_A_ROW = 100;
const POLICY = { network: { allow: ["example.com"] } };

const outfile = join(ROOT, "dist/bench/cluster.js");
const contents = `export { CAN_RUN, startCluster } from "./test/cluster/support/cluster.ts";
  export { Replicas } from "./test/cluster/support/replicas.ts";
  export { RemoteDriver } from "./src/sdk/remote/index.ts";
  export { work } from "./src/cluster/worker/main.ts";`;
// Scripts and servers find their files from where they lie.
const inPlace = {
  name: "in place",
  setup: (esbuild) =>
    esbuild.onResolve({ filter: /^\..*\.mjs$/ }, ({ path, resolveDir }) => ({
      path: join(resolveDir, path),
      external: true,
    })),
};
const options = { bundle: true, format: "esm", platform: "node", packages: "external", plugins: [inPlace] };
await build({ ...options, stdin: { contents, resolveDir: ROOT }, outfile });
await stop();
const { CAN_RUN, startCluster, Replicas, RemoteDriver, work } = await import(outfile);
if (!CAN_RUN) {
  console.log("Skipped: this needs helm and Kubernetes's servers, which npm test gets.");
  process.exit();
}

const folder = mkdtempSync(join(tmpdir(), "cordon-bench-cluster-"));
const probe = join(folder, "memory.cjs");
chmodSync(folder, 0o755);
writeFileSync(
  probe,
  `// Code that V8 drops when it is old would be taken off the first sandboxes' cost.
  require("node:v8").setFlagsFromString("--no-flush-bytecode");
  process.on("SIGUSR2", () => {
    const cpu = () => (process.cpuUsage().user + process.cpuUsage().system) / 1000;
    const cpuBefore = cpu();
    gc(); gc();
    console.log("usage", JSON.stringify({ ...process.memoryUsage(), cpuBefore, cpu: cpu() }));
  });`,
);
const parts = process.argv.length > 2 ? process.argv.slice(2) : ["claim", "scale"];
const pools = Number(parts.includes("claim"));
const values = {
  tls: { names: ["localhost"] },
  replicas: { count: 1, env: [{ name: "NODE_OPTIONS", value: `--expose-gc --require ${probe}` }] },
  broker: { count: 0 },
  workers: { warm: [{ count: pools }], quota: { pods: "300" } },
  server: { tenants: { bench: { quotas: { sandboxes: 300 }, warm: [{ count: pools, policy: POLICY }] } } },
};
const cluster = await startCluster({ values });
const replicas = new Replicas(cluster);
const agent = new Agent({ keepAlive: true, ca: cluster.ca });
let [door, driver] = [];

async function claim() {
  const cwd = newProject("single");
  const token = execFileSync(CORDON, ["token", "create", "bench"], { cwd, env, stdio: "pipe" }).toString();
  const server = spawn(CORDON, ["serve", "--listen", "127.0.0.1:0"], { cwd, env, stdio: ["ignore", "pipe", "ignore"] });
  try {
    const single = new RemoteDriver({ url: /http:\S+/.exec(await once(server.stdout, "data"))[0], token });
    const isFull = async () =>
      (await replicas.metric(door, "cordon_workers_warm")) + (await replicas.metric(door, "cordon_sandboxes_warm")) ===
      2;
    const cases = [
      [single, POLICY],
      [driver, POLICY],
      // No sandbox is built for this one.
      [driver, { network: { allow: ["example.org"] } }],
    ];
    const times = cases.map(() => []);
    for (let round = -2; round < ROUNDS; round++) {
      for (const [index, [one, policy]] of cases.entries()) {
        await cluster.until("the warm pools", isFull);
        await sleep(50);
        const start = performance.now();
        const { id } = await one.create({ policy });
        if (round >= 0) times[index].push(performance.now() - start);
        await one.stop(id);
      }
    }
    const [create, built, pod] = times.map(median);
    const goal = { against: create, unit: "ms", atMost: 3 };
    report("Claiming one of a tenant's `warm` sandboxes, against a create on a single server", built, goal);
    report("Building a sandbox in a Pod from `workers.warm`, against the same", pod, goal);
  } finally {
    server.kill();
  }
}

/** The real worker, but many in this one process. Each has an idle container. */
async function standIn({ object, name }) {
  const own = join(folder, name);
  mkdirSync(own);
  const [ca, replicaToken] = [join(own, "ca"), join(own, "token")];
  writeFileSync(ca, cluster.ca);
  writeFileSync(replicaToken, await cluster.tokenFor(object, "cordon-replica"));
  const replica = object.spec.containers[0].env.find((one) => one.name === "CORDON_REPLICA").value;
  const files = { ca, replicaToken, brokerToken: replicaToken, folder: join(own, "work") };
  mkdirSync(files.folder);
  const host = { cwd: own, env, home: own, user: "bench", stateDir: join(own, "state") };
  return work(host, { ...files, replica, serverName: cluster.replicaName, patience: "10s" });
}

async function usage() {
  const [pod] = cluster.node.live("replica");
  pod.log = "";
  pod.process.kill("SIGUSR2");
  await cluster.until("the replica's usage", async () => /usage .*\n/.test(pod.log));
  const { heapUsed, external, rss, cpu, cpuBefore } = JSON.parse(/usage (.*)/.exec(pod.log)[1]);
  const [calls, queries] = await Promise.all(
    ["cordon_kubernetes_calls_total", "cordon_database_queries_total"].map((name) => replicas.metric(door, name)),
  );
  return {
    time: performance.now() / 1000,
    calls,
    queries,
    cpu,
    cpuBefore,
    heap: (heapUsed + external) / 1024,
    rss: rss / 1024,
  };
}

async function costOf(act, count) {
  const before = await usage();
  await act();
  const after = await usage();
  // Collecting garbage is the benchmark's own cost.
  after.cpu = after.cpuBefore;
  return Object.fromEntries(Object.keys(after).map((key) => [key, (after[key] - before[key]) / count]));
}

async function scale() {
  const ids = [];
  const workers = [];
  process.setMaxListeners(0);
  cluster.node.insteadOfWorker = (pod) => workers.push(standIn(pod).catch((error) => console.error(error.message)));
  const inLanes = (isDone, step) =>
    Promise.all(
      Array.from({ length: AT_ONCE }, async () => {
        while (!isDone()) await step();
      }),
    );
  let begun = 0;
  // A limit that no warm Pod has.
  const add = async () => ids.push((await driver.create({ policy: { limits: { memory: "256MiB" } } })).id);
  const growTo = (count) =>
    inLanes(
      () => begun >= count,
      () => ++begun && add(),
    );
  const stopAll = () =>
    inLanes(
      () => ids.length === 0,
      () => driver.stop(ids.pop()),
    );
  const { write } = process.stderr;
  process.stderr.write = (text, ...rest) =>
    `${text}`.startsWith("cordon worker:") || write.call(process.stderr, text, ...rest);
  try {
    // So that loading and compiling count for neither.
    await growTo(FEW).then(stopAll);
    await sleep(SEALED_MS);
    begun = 0;
    const few = await costOf(() => growTo(FEW).then(() => sleep(SEALED_MS)), FEW);
    const idleFew = await costOf(() => sleep(IDLE_MS), IDLE_MS / 1000);
    const many = await costOf(() => growTo(MANY).then(() => sleep(SEALED_MS)), MANY - FEW);
    const idleMany = await costOf(() => sleep(IDLE_MS), IDLE_MS / 1000);
    // The lease is renewed whether or not a sandbox starts.
    for (const cost of [few, many]) cost.queries -= (cost.time * idleFew.queries) / idleFew.time;
    const forEach = (what, key, unit, atMost) =>
      report(`${what}: each of the next ${MANY - FEW}, against the first ${FEW}`, many[key], {
        against: few[key],
        unit,
        atMost,
      });
    forEach("API calls to start a sandbox", "calls", "", 1.1);
    forEach("Queries to start it", "queries", "", 1.1);
    forEach("Its heap and buffers, after a collection", "heap", "KiB", 1.1);
    forEach("CPU to start it", "cpu", "ms");
    report(`Resident memory for each of those ${MANY - FEW}`, many.rss, { unit: "KiB" });
    const whileIdle = (what, key, unit) =>
      report(`${what} with ${MANY} idle, against ${FEW}`, idleMany[key], { against: idleFew[key], unit });
    whileIdle("Queries a second", "queries");
    whileIdle("CPU a second", "cpu", "ms");
    report(`API calls a second with ${MANY} idle`, idleMany.calls);
    let left = IN_A_ROW;
    const call = () => driver.beginTool(ids[--left % ids.length], { tool: "bench", arguments: {} });
    const decision = await costOf(() => inLanes(() => left <= 0, call), IN_A_ROW);
    report("Queries for a decision that is asked for over REST", decision.queries);
    report("CPU for that decision", decision.cpu, { unit: "ms" });
    const end = await costOf(stopAll, MANY);
    report("API calls for a stop", end.calls);
    report("Queries for a stop", end.queries);
    report("CPU for a stop", end.cpu, { unit: "ms" });
  } finally {
    await stopAll();
    await Promise.race([Promise.all(workers), sleep(15_000, undefined, { ref: false })]);
  }
}

try {
  [door] = (await replicas.find()).doors;
  driver = new RemoteDriver({ url: door.url, token: replicas.token, agent });
  for (const part of parts) await { claim, scale }[part]();
} finally {
  agent.destroy();
  replicas.close();
  await cluster.stop();
  rmSync(folder, { recursive: true, force: true });
}
process.exit();
