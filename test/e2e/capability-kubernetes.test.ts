import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { findBlock } from "../docs/pages.ts";
import { SERVER_NAME, startKubernetes } from "../servers/kubernetes.mjs";
import { hasTools, needsTools, TOOLS_FOLDER, tool } from "../support/tools.ts";
import { CANARY, expectNotStored } from "./capabilities.ts";
import { eventually, USERS, type User, World } from "./world.ts";

const TOOLS = ["kubectl", "kube-apiserver", "etcd"];
const PRELUDE = `kubectl() { ${tool("kubectl")} "$@"; }; refused() { if "$@" 2>&1; then exit 9; fi; }\n`;

let cluster: Awaited<ReturnType<typeof startKubernetes>>;
let namespaces = 0;

beforeAll(async () => {
  if (hasTools(...TOOLS)) cluster = await startKubernetes({ token: CANARY });
}, 150_000);
afterAll(() => cluster?.stop());
beforeEach((context) => needsTools(context, ...TOOLS));

/** A namespace of its own with `web`, and `web-admin`, whose pods have the same labels. */
async function setUp(user: User = USERS.at(-1)) {
  const namespace = `shop${++namespaces}`;
  await cluster.deploy(namespace, "web");
  await cluster.deploy(namespace, "web-admin", { app: "web" });
  const world = new World(user, { "../.kube/config": cluster.kubeconfig() });
  const capability = (keys: object = {}) => ({
    kind: "kubernetes",
    namespace,
    deployments: ["web"],
    can: ["get", "logs", "restart", "scale"],
    credential: { kubeconfig: "~/.kube/config" },
    ...keys,
  });
  const policy = (keys: object = {}, others: object = {}, rest: object = {}) =>
    world.policy({ mounts: [TOOLS_FOLDER], capabilities: { web: capability(keys), ...others }, ...rest });
  const path = `/apis/apps/v1/namespaces/${namespace}/deployments`;
  return { world, namespace, capability, policy, path, web: () => cluster.api("GET", `${path}/web`) };
}

describe.each(USERS)("as $name", (user) => {
  test("kubectl restarts web, cannot change its image or read a Secret, and never holds the token", async () => {
    const { world, namespace, policy, web } = await setUp(user);
    await cluster.api("POST", `/api/v1/namespaces/${namespace}/secrets`, { metadata: { name: "db" } });
    const before = await web();
    const output = await world.inside(
      `${PRELUDE} kubectl rollout restart deploy/web
      refused kubectl set image deploy/web app=registry.test/other:2
      refused kubectl get secret db
      env; cat /proc/*/environ 2>/dev/null || true; grep -rah "" ~/.config/cordon/kube ~/.kube`,
      policy(),
    );
    expect(output).toContain("deployment.apps/web restarted");
    expect(output).toMatch(/denied by Cordon.*only the restart annotation/);
    expect(output).toMatch(/\(Forbidden\): denied by Cordon.*secrets/);
    const { template } = (await web()).spec;
    expect(Object.keys(template.metadata.annotations)).toEqual(["kubectl.kubernetes.io/restartedAt"]);
    expect(template.spec).toEqual(before.spec.template.spec);
    expect(output).not.toContain(CANARY);
    expectNotStored(world, CANARY);
    const writes = (await world.events()).filter((event) => event.type === "capability.use" && event.writes);
    expect(writes).toMatchObject([
      { operation: "restart", target: `${namespace}/deployments/web`, decision: { effect: "allow" } },
      { decision: { effect: "deny" } },
    ]);
  });
});

test("reading commands work, and show nothing of a neighbour with the same labels", async () => {
  const { world, policy } = await setUp();
  const script = `${PRELUDE} kubectl version
    kubectl get deploy,rs,pods,events
    kubectl get deploy,pods -o name --chunk-size=1
    kubectl get deploy web -o wide
    kubectl describe deploy,pods
    kubectl rollout status deploy/web
    kubectl logs deploy/web`;
  const output = await world.inside(script, policy());
  for (const text of ["Server Version", "pod/web-5d9c-x1", "registry.test/web:1", "successfully rolled out"]) {
    expect(output).toContain(text);
  }
  expect(output).toMatch(/replicaset\.apps\/web-5d9c +1/);
  expect(output).toMatch(/Events:[^$]*made web\n[\s\S]*Events:[^$]*made web-5d9c-x1/);
  expect(output).toMatch(/log of web-5d9c-x1$/);
  expect(output).not.toContain("web-admin");
  expect((await world.events()).filter(({ decision }) => decision?.effect === "deny")).toEqual([]);

  const both = await world.inside(`${PRELUDE} kubectl get pods,events`, policy({ deployments: ["web", "web-admin"] }));
  expect(both).toMatch(/pod\/web-admin-5d9c-x1 [\s\S]*made web-admin-5d9c-x1/);
});

test("everything else is refused as a Status that names the bound", async () => {
  const { world, policy, web } = await setUp();
  const refusals = {
    "get deploy web-admin": "web.deployments",
    "get pod web-admin-5d9c-x1": "web.deployments",
    "logs web-admin-5d9c-x1": "web.deployments",
    "get pods -n kube-system": "web.namespace",
    "get pods -A": "web.namespace",
    "get pods --as=someone": "impersonation",
    "get pods --token=mine": "credential of its own",
    "exec web-5d9c-x1 -- true": "refused",
    "delete deploy web": "No grant can DELETE",
    "scale deploy/web --replicas=4": "web.max_replicas",
  };
  const script = Object.keys(refusals).map((args) => `refused kubectl ${args} | tr -d '\\n'; echo`);
  const output = await world.inside(`${PRELUDE} set -o pipefail\n${script.join("\n")}`, policy({ max_replicas: 3 }));
  expect(output.split("\n")).toEqual(Object.values(refusals).map((text) => expect.stringContaining(text)));
  expect(`${output}\n`).toContain(findBlock("docs/capabilities/kubernetes.md", "Error from server").text);
  expect((await web()).metadata.generation).toBe(1);
  // kubectl shows only its second try at exec, by SPDY, which the gateway refuses.
  expect((await world.events()).map(({ decision }) => decision?.reason)).toContain("No grant reaches pods/exec.");
});

test("each verb works without get, and costs one use", async () => {
  const { world, policy, web } = await setUp();
  const output = await world.inside(
    `${PRELUDE} refused kubectl get deploy web -o yaml
    kubectl logs deploy/web
    kubectl rollout restart deploy/web -o yaml
    kubectl scale deploy/web --replicas=3
    kubectl scale deploy/web --current-replicas=3 --replicas=0
    refused kubectl scale deploy/web --replicas=1`,
    policy({ can: ["logs", "restart", "scale"], uses: 4 }),
  );
  expect(output).toMatch(/web\.can[\s\S]*log of web-5d9c-x1[\s\S]*restartedAt[\s\S]*used up/);
  expect(output).not.toContain("MODE");
  expect((await web()).spec.replicas).toBe(0);
});

test("a watch and a followed log stream only what is granted, until the grant is revoked", async () => {
  const { world, namespace, policy } = await setUp();
  const run = await world.start(
    `${PRELUDE} kubectl get pods -w --show-labels & kubectl logs -f deploy/web & echo ready
    read; curl -s -X DELETE $CORDON_BROKER/v1/grants/web; wait`,
    policy(),
  );
  await (await run.sees("log of web-5d9c-x1")).sees("Running");
  for (const name of ["web-admin", "web"]) {
    const labels = { mark: name };
    await cluster.api("PATCH", `/api/v1/namespaces/${namespace}/pods/${name}-5d9c-x1`, { metadata: { labels } });
  }
  for (const follower of cluster.followers) follower.write("a later line\n");
  await (await run.sees("mark=web")).sees("a later line");
  run.type("\n");
  expect((await run.done).stdout).not.toContain("web-admin");
  await eventually(() => expect(cluster.followers.size).toBe(0));
});

test("several capabilities merge, each with its own kind of credential", async () => {
  const { world, capability, policy } = await setUp();
  const printed = { status: { token: CANARY } };
  const pair = { "client-certificate-data": btoa(cluster.client.cert), "client-key-data": btoa(cluster.client.key) };
  const named = { server: `https://alias.test:${cluster.port}`, "tls-server-name": SERVER_NAME };
  world.write({
    "../plugin.json": cluster.kubeconfig({ exec: { command: "echo", args: [JSON.stringify(printed)] } }),
    "../pair.json": cluster.kubeconfig(pair, named),
    "../stranger.json": cluster.kubeconfig(undefined, { "certificate-authority-data": btoa(cluster.client.cert) }),
    "../ca.pem": cluster.ca,
  });
  world.env.KUBE_TOKEN = CANARY;
  const others = {
    By_Plugin: capability({ credential: { kubeconfig: "plugin.json" } }),
    pair: capability({ credential: { kubeconfig: "pair.json" }, deployments: ["web-admin"] }),
    token: capability({ credential: { env: "KUBE_TOKEN" }, server: cluster.url, ca: "~/ca.pem" }),
    stranger: capability({ credential: { kubeconfig: "stranger.json" } }),
  };
  const output = await world.inside(
    `${PRELUDE} for name in By_Plugin pair token; do kubectl --context $name get deploy -o name; done
    curl -s https://stranger.cordon.internal/version`,
    policy({}, others, { network: { hosts: { "alias.test": "127.0.0.1" } } }),
  );
  expect(output.split("\n")).toEqual([
    ...["web", "web-admin", "web"].map((name) => `deployment.apps/${name}`),
    expect.stringMatching(/could not be reached: \w*CERT/),
  ]);
});

test("a delegated grant is chosen by its variables alone", async () => {
  const { world, policy } = await setUp();
  const asked = JSON.stringify({ from: "web", bounds: { deployments: ["web"], can: ["get"] } });
  const output = await world.inside(
    `${PRELUDE} kubectl get deploy -o name
    export $(curl -s $CORDON_BROKER/v1/grants -d '${asked}' |
      node -p 'Object.entries(JSON.parse(fs.readFileSync(0)).env).map((pair) => pair.join("=")).join(" ")')
    kubectl get deploy -o name
    refused kubectl rollout restart deploy/web`,
    policy({ deployments: ["web", "web-admin"] }),
  );
  expect(output.split("\n")).toEqual([
    ...["web", "web-admin", "web"].map((name) => `deployment.apps/${name}`),
    expect.stringContaining("needs restart"),
  ]);
});
