import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { CordonError } from "../../src/core/errors.ts";
import { parseConfig } from "../../src/server/config/parse.ts";
import { configJsonSchema } from "../../src/server/config/schema.ts";
import { loadSettings } from "../../src/server/config/settings.ts";
import { Site } from "./support.ts";

const REPOSITORY = join(import.meta.dirname, "../..");
const site = new Site(undefined, { "shop/README": "", "repo/.git/HEAD": "", "repo/part/file": "" });
afterAll(() => site.remove());

function load(text: string | Buffer, flags = {}) {
  site.write({ "etc/server.yaml": text });
  return loadSettings(site.host, { config: "etc/server.yaml", ...flags });
}

const CLUSTER = `cluster:
  address: 127.0.0.1
  tls: { cert: c, key: k, ca: a, name: replica.test }
  workers: { namespace: workers, template: worker }`;
const ISSUER = "oidc:\n  ci:\n    issuer: https://ci.test\n    audience: cordon\n    map:\n";

test.each([
  ["listn: 80", ":2: listn: Unknown key", '"listen"'],
  ["listen: 0.0.0.0:7410", ":2: listen: On 0.0.0.0", "tls"],
  ["listen: http://localhost", ":2: listen:", "HOST:PORT"],
  ["shutdown: 30", ':2: shutdown: "30" has no unit', "30m"],
  ["isolation: mv", ":2: isolation: This is not a known value", "vm"],
  ["database: mysql://me:made-up-password@db", ":2: database: This is not a Postgres URL.", "postgres://"],
  ["database: { env: UNSET }", ":2: database: The variable is not set", "postgres://"],
  ["tenants:\n  ../up: {}", ":3: tenants.../up: A name has", "another name"],
  ["tenants:\n  a:\n    quotas:\n      sandboxs: 1", ":5: tenants.a.quotas.sandboxs: Unknown key", '"sandboxes"'],
  ["tenants:\n  a:\n    quotas:\n      sandboxes: -1", ":5: tenants.a.quotas.sandboxes: The number", "at least 0"],
  ["tenants:\n  a:\n    capabilities: [db]", ':4: tenants.a.capabilities[0]: "db" is not under', "Define it"],
  ["tenants:\n  a:\n    idle: soon", ':4: tenants.a.idle: "soon" is not a duration', "90s"],
  ["tenants:\n  a:\n    ceiling:\n      mounts: [/]", ":5: tenants.a.ceiling.mounts: Unknown key", "keys here"],
  ["tenants:\n  a:\n    ceiling:\n      limits:\n        time: x", ":6: limits.time:", "90s"],
  [
    "tenants:\n  a:\n    ceiling:\n      network:\n        hosts: { a.test: 127.0.0.1 }",
    ":6: tenants.a.ceiling.network.hosts",
    "network.allow",
  ],
  [
    "tenants:\n  a:\n    warm:\n      - { count: 1, policy: { mounts: [/] } }",
    ":5: tenants.a.warm[0]: policy.mounts",
    "Remove it",
  ],
  [
    "capabilities:\n  api: { kind: http, url: 'https://a.test', credential: made-up-password }",
    ":3: capabilities.api.credential: A policy says",
    "env: NAME",
  ],
  ["projects:\n  p: { path: ../missing }", ":3: projects.p.path: Cannot use", "Check the path"],
  ["projects:\n  p: { path: . }", ":3: projects.p.path: This would show", "Move"],
  ["projects:\n  p: { path: ../repo/part }", ":3: projects.p.path: This lies in the git work tree", "Name that"],
  [
    `${ISSUER}      - { claims: { sub: "*" }, tenant: default, roles: [run] }`,
    ":7: oidc.ci.map[0].claims: This matches every token",
    "claim",
  ],
  [`${ISSUER}      - { claims: { sub: a }, tenant: defualt, roles: [run] }`, ":7: oidc.ci.map[0].tenant", '"default"'],
  [
    `${ISSUER}      - { claims: { sub: a }, tenant: default, roles: [metrics] }`,
    ":7: oidc.ci.map[0].roles[0]",
    "audit",
  ],
  [
    `${ISSUER.replace("https", "http")}      - { claims: { sub: a }, tenant: default, roles: [run] }`,
    ":4: oidc.ci.issuer",
    "iss",
  ],
  [CLUSTER, ":2: cluster: Replicas need Postgres", "database"],
  [`${CLUSTER}\ndatabase: postgres://db.test/none`, ":2: cluster: Replicas sign with one key", "CORDON_SIGNING_KEY"],
  [`${CLUSTER}\n  lease: 15`, ':6: cluster.lease: "15" has no unit', "15m"],
  ["tenants:", ":2: tenants has no value", "Give it a value"],
])("a fault names its file, line and remedy: %j", async (text, message, remedy) => {
  const error = await load(`version: 1\n${text}\n`).catch((thrown) => thrown);
  expect(error.message).toContain(site.path("etc/server.yaml") + message);
  expect(error.remedy).toContain(remedy);
  expect(error.message + error.remedy).not.toContain("made-up-password");
});

test("a file must have a version, and a newer one is named before its unknown keys", async () => {
  await expect(load("listen: 1\n")).rejects.toThrow("version must be");
  await expect(load("novelty: 1\nversion: 2\n")).rejects.toThrow("newer Cordon");
});

test("an address other than the loopback needs TLS or the explicit setting", async () => {
  await expect(load("version: 1\n", { listen: "0.0.0.0:1" })).rejects.toThrow("--listen: On 0.0.0.0");
  for (const more of ["plain_http: true", "tls: { cert: c, key: k }"])
    expect((await load(`version: 1\nlisten: 0.0.0.0:1\n${more}\n`)).address).toEqual({ host: "0.0.0.0", port: 1 });
  expect((await loadSettings(site.host, {})).address).toEqual({ host: "127.0.0.1", port: 7410 });
});

test("more than one tenant means a VM, unless the operator says otherwise", async () => {
  const isolations = async (text: string) =>
    [...(await load(`version: 1\n${text}\n`)).tenants.values()].map(({ host }) => host.ceiling.policy.isolation);
  expect(await isolations("tenants: { a: {} }")).toEqual(["container"]);
  expect(await isolations("tenants: { a: {}, b: {} }")).toEqual(["vm", "vm"]);
  expect(await isolations("tenants: { a: { ceiling: { isolation: container } }, b: {} }")).toEqual(["container", "vm"]);
  expect(await isolations("isolation: container\ntenants: { a: {}, b: {} }")).toEqual(["container", "container"]);
});

test("a file as Windows saves it reads like a clean one", async () => {
  const text = "\ufeffversion: 1\r\ntenants:\r\n  a:\r\n    idle: 5m\r\n";
  for (const bytes of [Buffer.from(text), Buffer.from(text, "utf16le")])
    expect((await load(bytes)).tenants.get("a")?.idle).toBe(300_000);
});

test("any document is taken, or refused with a line and a remedy", () => {
  const key = fc.constantFrom(
    ..."tenants a quotas ceiling network allow oidc map mcp capabilities tls warm kind".split(" "),
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 4 }, fc.integer(), key, fc.array(tie("value")), fc.dictionary(key, tie("value"))),
  }));
  fc.assert(
    fc.property(fc.dictionary(key, value), (document) => {
      try {
        parseConfig(Buffer.from(JSON.stringify({ version: 1, ...document })), "/f");
      } catch (error) {
        expect(error).toBeInstanceOf(CordonError);
        expect(error).toMatchObject({ message: expect.stringMatching(/^\/f:1: /), remedy: expect.any(String) });
      }
    }),
    { numRuns: 40 },
  );
});

test("a replica is offered no credential, an MCP server's included, unless a broker is there to read it", async () => {
  const replica = (offer: string, broker = "") => {
    const cluster = `address: 127.0.0.1, tls: { cert: c, key: k, ca: a, name: n }, workers: { namespace: w, template: t }`;
    site.write({
      "etc/server.yaml": `version: 1\ndatabase: postgres://db.test/c\ncluster: { ${cluster}${broker} }\n${offer}`,
    });
    const host = { ...site.host, env: { ...site.host.env, CORDON_SIGNING_KEY: "key.pem" } };
    return loadSettings(host, { config: "etc/server.yaml" });
  };
  for (const offer of [
    "capabilities: { api: { kind: http, url: 'https://a.test', credential: { env: KEY } } }",
    "mcp: { docs: { url: 'https://a.test/mcp', credential: { env: KEY } } }",
  ]) {
    await expect(replica(offer)).rejects.toThrow("Only the broker reads credentials.");
    expect((await replica(offer, ", broker: { address: 'broker.test:7413' }")).cluster.broker.port).toBe(7413);
  }
  expect((await replica("mcp: { docs: { url: 'https://a.test/mcp' } }")).cluster.broker).toBeUndefined();
});

test("schema/server.schema.json is what `cordon serve --schema` prints", () => {
  expect(JSON.parse(readFileSync(join(REPOSITORY, "schema/server.schema.json"), "utf8"))).toEqual(configJsonSchema());
});
