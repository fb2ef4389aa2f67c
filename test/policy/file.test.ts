import { readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { CordonError } from "../../src/core/errors.ts";
import { withoutSecrets } from "../../src/policy/load.ts";
import { parsePolicy } from "../../src/policy/parse.ts";
import { Place, refusalOf } from "./support.ts";

const SAMPLE = `$schema: ./policy.schema.json
version: 1
profile: coding
isolation: container
image: host
env: { CI: "1" }
pass_env: [RUST_LOG]
limits: { time: 30m, memory: 2GiB, cpus: 1.5, processes: 512, disk: 10GiB }
workspace:
  hide: ["geheim/größe/**"]
  show: [.env.test]
  protect: [deploy/]
network:
  allow:
    - "*.example.com"
    - db.test:5432
    - { host: api.test, port: 8443 }
  deny: [ads.example.com]
  unlisted: deny
  hosts: { api.test: 127.0.0.1 }
  publish: [3000, "8080:80"]
`;

const SAMPLE_POLICY = {
  version: 1,
  profile: "coding",
  isolation: "container",
  image: "host",
  env: { CI: "1" },
  passEnv: ["RUST_LOG"],
  mounts: [],
  limits: { time: 1_800_000, memory: 2 * 2 ** 30, cpus: 1.5, processes: 512, disk: 10 * 2 ** 30 },
  workspace: { readOnly: false, hide: ["geheim/größe/**"], show: [".env.test"], protect: ["deploy/"] },
  network: {
    allow: [
      { host: "*.example.com", ports: [80, 443], rule: "network.allow[0]" },
      { host: "db.test", ports: [5432], rule: "network.allow[1]" },
      { host: "api.test", ports: [8443], rule: "network.allow[2]" },
    ],
    deny: [{ host: "ads.example.com", ports: "any", rule: "network.deny[0]" }],
    hosts: { "api.test": "127.0.0.1" },
    publish: [
      { hostPort: 3000, port: 3000 },
      { hostPort: 8080, port: 80 },
    ],
    presets: [],
    unlisted: "deny",
    ca: [],
    caOrigins: [],
    maxSent: {},
  },
  rules: [],
  approvals: { timeout: 300_000 },
};

test("with no policy there is no network, no variable and no mount", async () => {
  const { policy, source, tools } = await new Place().load();
  expect(policy).toMatchObject({ profile: "coding", passEnv: [], mounts: [], network: { allow: [], publish: [] } });
  expect([policy.env, source, tools]).toEqual([{}, undefined, { env: {}, homeFiles: {} }]);
});

test.each<[string, string | Buffer]>([
  ["as it is", SAMPLE],
  ["with a BOM", `\ufeff${SAMPLE}`],
  ["with CRLF", SAMPLE.replaceAll("\n", "\r\n")],
  ["with CR", SAMPLE.replaceAll("\n", "\r")],
  ["without a last line end", SAMPLE.trimEnd()],
  ["after ---", `---\n${SAMPLE}`],
  ["as UTF-16 LE", Buffer.from(`\ufeff${SAMPLE}`, "utf16le")],
  ["as UTF-16 BE", Buffer.from(`\ufeff${SAMPLE}`, "utf16le").swap16()],
  ["as JSON with tabs", JSON.stringify(parse(SAMPLE), undefined, "\t")],
  [
    "with upper-case hosts and trailing dots",
    SAMPLE.replace(/(db|api)\.test|example\.com/g, (name) => `${name.toUpperCase()}.`),
  ],
  ["with 2G", SAMPLE.replace("2GiB", "2G")],
  ["with 2 GiB", SAMPLE.replace("2GiB", "2 GiB")],
  ["under a YAML 1.1 directive", `%YAML 1.1\n---\n${SAMPLE}`],
])("a policy saved %s means the same", async (_, content) => {
  expect((await new Place().loadText(content)).policy).toEqual(SAMPLE_POLICY);
});

const ALIAS_BOMB = Array.from({ length: 10 }, (_, n) => `k${n}: &k${n} [${Array(9).fill(n ? `*k${n - 1}` : "x")}]`);

test.each<[string, string | Buffer, RegExp]>([
  ["is empty", "", /empty/],
  ["holds only comments", "# soon\n---\n", /only comments/],
  ["ends after a key", "version: 1\nnetwork:\n  deny:", /:3: network.deny has no value.*half-saved/],
  ["ends after a dash", "workspace:\n  hide:\n    - a\n    - ", /:4: workspace.hide\[1\] has no value/],
  ["ends inside a key", "version: 1\nworksp", /:2: .*saved whole/s],
  ["ends inside brackets", "pass_env: [A, B", /not valid YAML/],
  ["ends inside quotes", 'env:\n  A: "b', /not valid YAML/],
  ["ends in NUL bytes", "version: 1\n\0\0\0", /NUL bytes/],
  ["is Latin-1", Buffer.from("env: { A: é }", "latin1"), /UTF-8/],
  ["repeats a key", "profile: text\nprofile: coding", /:2: profile is already set on line 1/],
  ["repeats a JSON key", '{"profile":"text","profile":"coding"}', /already set/],
  ["has two documents", "version: 1\n---\nprofile: text", /:2: A second document/],
  ["is an alias bomb", ALIAS_BOMB.join("\n"), /expand too far/],
  ["has an alias inside its anchor", "env: &a { A: *a }", /nests too deeply/],
  ["nests without end", "[".repeat(20_000), /policy.yaml/],
  ["is too large", `# ${"x".repeat(300_000)}\nversion: 1`, /larger than 256 KiB/],
  ["is a list", "- npm", /Expected keys with values, but found a list/],
  ["has a tag", "env: { A: !secret b }", /not valid YAML/],
  ["has a __proto__ key", "env: { __proto__: b }", /cannot be a key/],
  ["has a wildcard without quotes", "network:\n  allow:\n    - *.example.com", /:3: .*quotes: "\*.example.com"/s],
  ["indents an item too far", "workspace:\n  hide:\n    - a\n      - b", /:3: .*runs on/],
  ["has a no-break space after a key", "version:\u00a01\nprofile: text", /:1: .*no-break/],
  ["has a no-break space before a pattern", "version: 1\nworkspace: { hide: [a,\u00a0b] }", /:2: .*no-break/],
  ["misspells a key", "version: 1\nnetwork:\n  alow: []", /:3: network.alow: Unknown key.\nDid you mean "allow"/],
  ["writes a key in camel case", "passEnv: [A]", /Did you mean "pass_env"/],
  ["misspells an entry's key", "network: { allow: [{ hots: a.test }] }", /Did you mean "host"/],
  ["misplaces a key", "allow: [npm]", /belongs under "network"/],
  ["misspells a profile", "profile: codng", /:1: profile: .*Did you mean "coding"/s],
  ["gives text for a list", "network:\n  allow: npm", /:2: network.allow: Expected a list/],
  ["leaves out a unit", "limits: { memory: 2048 }", /limits.memory: "2048" has no unit/],
  ["asks for no processes", "limits: { processes: 0 }", /at least 1/],
  ["asks for more time than a timer holds", "limits: { time: 30d }", /longer than 24d/],
  ["is for a newer Cordon", "novelty: 1\nversion: 2", /newer Cordon/],
  ["passes a wildcard", "pass_env: [AWS_*]", /pass_env\[0\]: "AWS_\*" is not a variable's name/],
  ["sets and passes one name", "env: { A: b }\npass_env: [A]", /also set under env/],
  ["hides an absolute path", "workspace: { hide: [/etc/passwd] }", /absolute/],
  ["hides under ~", "workspace: { hide: [~/.ssh] }", /absolute/],
  ["protects outside the project", "workspace: { protect: [a/../../b] }", /\.\. step/],
  ["negates a pattern", 'workspace: { hide: ["!.env"] }', /negation/],
  ["uses Windows separators", "workspace: { hide: ['secrets\\**'] }", /backslash/],
  ["hides and shows one pattern", "workspace: { hide: [a], show: [a] }", /also in workspace.hide/],
  ["gives the text profile a network", "profile: text\nnetwork: { allow: [npm] }", /:2: .*has no network/],
])("a policy that %s is refused with the cause", async (_, content, cause) => {
  expect(await refusalOf(new Place().loadText(content))).toMatch(cause);
});

test.each([
  [{ file: "missing.yaml" }, /no policy at .*missing.yaml/],
  [{ file: "" }, /empty name/],
  [{ file: "." }, /is a folder/],
  [{ file: "/dev/zero" }, /larger than/],
  [{ profile: "prodution" }, /--profile: .*\nDid you mean "production"/],
  [{ isolation: "chroot" }, /--isolation: .*\nUse container or vm/],
  [{ timeout: "10" }, /--timeout: "10" has no unit/],
  [{ env: ["=x"] }, /--env: .*not a variable's name/],
  [{ profile: "text", allow: ["example.com"] }, /--allow: The text profile has no network/],
  [{ profile: "text", publish: ["3000"] }, /--publish: The text profile has no network/],
])("the flags %j are refused with the cause", async (request, cause) => {
  expect(await refusalOf(new Place().load(request))).toMatch(cause);
});

test("the text profile makes the project read-only", async () => {
  expect((await new Place().loadText("profile: text")).policy.workspace.readOnly).toBe(true);
});

test("flags add to the file's lists and replace its single values", async () => {
  const flags = { timeout: "5s", env: ["CI", "RUST_LOG=a=b", "EMPTY="], allow: ["example.org"] };
  const { policy } = await new Place().loadText(SAMPLE, flags);
  expect([policy.env, policy.passEnv]).toEqual([{ RUST_LOG: "a=b", EMPTY: "" }, ["CI"]]);
  expect(policy.limits).toEqual({ ...SAMPLE_POLICY.limits, time: 5000 });
  expect(policy.network.allow.slice(2).map(({ rule }) => rule)).toEqual(["network.allow[2]", "--allow example.org"]);
});

test("an MCP server's variable keeps its spelling too", async () => {
  const { policy } = await new Place().loadText("mcp: { files: { command: [x], tools: [a], env: { A: 1.10 } } }");
  expect(policy.mcp?.[0]).toMatchObject({ env: { A: "1.10" } });
});

test("a variable keeps its spelling, and a printable policy keeps only its name", async () => {
  const { policy } = await new Place().loadText("env: { A: 1.10, B: True, C: 007, D: &d canary, E: *d }");
  expect(policy.env).toEqual({ A: "1.10", B: "True", C: "007", D: "canary", E: "canary" });
  expect(Object.keys(withoutSecrets(policy).env)).toEqual(["A", "B", "C", "D", "E"]);
  expect(JSON.stringify(withoutSecrets(policy))).not.toContain("canary");
});

test("mounts are relative to the policy file or to HOME", async () => {
  const place = new Place();
  place.write("data/a", "");
  place.write("home/sets/a", "");
  const { policy } = await place.loadText("mounts: [data, ~/sets/, ./data]");
  expect(policy.mounts).toEqual([join(place.root, "data"), join(place.host.home, "sets")]);
});

test.each([
  ["missing", /Cannot show/],
  ["~/", /all of your home/],
  ["/", /all of your home/],
  ["link-to-home", /all of your home/],
  ["state", /own state/],
  ["project", /part of the project/],
  ["/proc/self", /not an ordinary/],
])("the mount %s is refused", async (mount, cause) => {
  const place = new Place();
  symlinkSync(place.host.home, join(place.root, "link-to-home"));
  expect(await refusalOf(place.loadText(`mounts: [${mount}]`))).toMatch(cause);
});

test("the cache stays small, and never answers for other content", async () => {
  const place = new Place();
  for (let processes = 1; processes <= 100; processes++) {
    expect((await place.loadText(`limits: { processes: ${processes} }`)).policy.limits).toEqual({ processes });
  }
  expect(readdirSync(join(place.host.stateDir, "policy-cache")).length).toBeLessThanOrEqual(64);
});

test("a damaged or unwritable cache changes nothing", async () => {
  const place = new Place();
  await place.loadText(SAMPLE);
  const cache = join(place.host.stateDir, "policy-cache");
  for (const name of readdirSync(cache)) writeFileSync(join(cache, name), '{"version":1,');
  expect((await place.loadText(SAMPLE)).policy).toEqual(SAMPLE_POLICY);
  place.host.stateDir = place.write("a-file", "");
  expect((await place.loadText(SAMPLE)).policy).toEqual(SAMPLE_POLICY);
});

test("every truncation of a JSON policy is refused", () => {
  const json = Buffer.from(JSON.stringify(parse(SAMPLE), undefined, 2));
  for (let length = 0; length < json.length; length++) {
    expect(() => parsePolicy(json.subarray(0, length), "cordon.json")).toThrow(CordonError);
  }
});

test("a damaged policy is accepted or explained, and never crashes", async () => {
  const place = new Place();
  const noise = fc.string({ unit: fc.constantFrom(..."[]{}:,-?*&!|>'\"#% \n\ta1~"), maxLength: 5 });
  await fc.assert(
    fc.asyncProperty(fc.nat(SAMPLE.length), fc.nat(30), noise, async (start, length, text) => {
      const loading = place.loadText(SAMPLE.slice(0, start) + text + SAMPLE.slice(start + length));
      await loading.catch(async () => expect(await refusalOf(loading)).toContain("policy.yaml"));
    }),
    { numRuns: 300 },
  );
});
