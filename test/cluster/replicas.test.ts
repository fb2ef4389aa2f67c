// Two replicas, a broker and real workers, as the chart installs them. One cluster serves the SDK's suite and the faults.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, inject, onTestFailed } from "vitest";
import { sharedSuite } from "../sdk/suite.ts";
import { cleanEnv, type Estate, hostsOf, type Target } from "../sdk/targets.ts";
import { faults } from "./replicas/faults.ts";
import { holds } from "./replicas/holds.ts";
import { together } from "./replicas/together.ts";
import type { World } from "./replicas/world.ts";
import { CAN_RUN, IS_OWN_CLUSTER, START_MS, startCluster } from "./support/cluster.ts";
import { Replicas } from "./support/replicas.ts";

const world = { heard: [] } as World;
let projectFolders: string[] = [];
let archive: Buffer;
const outside = createServer((request, response) => {
  world.heard.push(request.url);
  // A stream that shows whether a connection is still open.
  if (request.url === "/upload")
    request.on("data", () => world.heard.push("piece")).on("close", () => world.heard.push("closed"));
  else response.end(request.url === "/files.tar" ? archive : "ok");
});

async function onCluster({ folder, capabilities, env, projects, servers }: Estate): Promise<Target> {
  await once(outside.listen(0, "127.0.0.1"), "listening");
  writeFileSync(join(folder, "first.txt"), "first\n");
  archive = execFileSync("tar", ["-cC", folder, "first.txt"]);
  world.port = outside.address().port;
  const ledger = { kind: "http", url: `http://localhost:${world.port}/ledger`, methods: ["GET", "POST"] };
  const offered = { ...capabilities, ledger: { ...ledger, credential: { env: "BILLING_KEY" } } };
  const allow = [...servers, `api.test:${world.port}`, `localhost:${world.port}`];
  const near = IS_OWN_CLUSTER ? {} : projects;
  projectFolders = Object.values(near);
  // The replicas have a user of their own.
  for (const path of projectFolders) execFileSync("chmod", ["-R", "a+rwX", dirname(path)]);
  const tenant = {
    capabilities: Object.keys(offered),
    projects: Object.keys(near),
    ceiling: { network: { hosts: hostsOf(servers), allow } },
    quotas: { snapshots: 2 },
    self_approval: true,
  };
  const values = {
    tls: { names: ["localhost"] },
    replicas: { lease: "6s" },
    broker: { count: 1, env: Object.entries(env).map(([name, value]) => ({ name, value })) },
    workers: { patience: "18s", warm: [{ count: 1 }] },
    server: {
      capabilities: offered,
      projects: Object.fromEntries(Object.entries(near).map(([name, path]) => [name, { path, apply: true }])),
      tenants: { shop: tenant },
      shutdown: "100ms",
    },
  };
  world.cluster = await startCluster({ values, installation: inject("installation") });
  world.replicas = await new Replicas(world.cluster).find();
  const { connection } = world.replicas;
  return {
    connection,
    env: cleanEnv(join(folder, "client")),
    project: (name) => name,
    network: {},
    isFar: IS_OWN_CLUSTER,
    stop: async () => {},
  };
}

describe.skipIf(!CAN_RUN)("two replicas, where helm and Kubernetes's servers are installed", () => {
  beforeEach(() => {
    world.heard.length = 0;
    const before = new Map(world.cluster.node?.live().map((pod) => [pod, pod.log.length]));
    onTestFailed(() => {
      for (const pod of world.cluster.node?.pods.values() ?? []) {
        const log = pod.isGone && !before.has(pod) ? "" : pod.log.slice(before.get(pod));
        if (log) console.error(`--- ${pod.name}\n${log}`);
      }
    });
  });
  afterAll(async () => {
    world.replicas?.close();
    await world.cluster?.stop();
    for (const path of projectFolders) rmSync(dirname(path), { recursive: true, force: true });
    outside.closeAllConnections();
    outside.close();
  });

  describe("under the SDK's suite", () => sharedSuite(onCluster, START_MS));
  describe("beyond it", () => {
    // The suite has removed them, and a replica would not start without.
    beforeAll(() => projectFolders.forEach((path) => void mkdirSync(path, { recursive: true })));
    describe("as one server", () => together(world));
    describe.skipIf(IS_OWN_CLUSTER)("in the database, which must be the test's own", () => holds(world));
    describe.skipIf(IS_OWN_CLUSTER)("under faults, which need the stand-in for the node", () => faults(world));
  });
});
