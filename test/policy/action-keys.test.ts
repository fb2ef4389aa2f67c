import { X509Certificate } from "node:crypto";
import { rootCertificates } from "node:tls";
import { expect, test } from "vitest";
import { describePolicy } from "../../src/policy/describe.ts";
import { liveChanges } from "../../src/policy/live.ts";
import { withoutSecrets } from "../../src/policy/load.ts";
import { trustProject } from "../../src/policy/trust.ts";
import { Place, passing, refusalOf } from "./support.ts";

const [ROOT = "", OTHER_ROOT = ""] = rootCertificates;
const KEY = "-----BEGIN PRIVATE KEY-----\ncanary\n-----END PRIVATE KEY-----";
const entry = (fields: string): string => `network: { allow: [{ host: a.test, ${fields} }] }`;
const rule = (fields: string): string => `rules: [{ name: a, ${fields} }]`;

test("an entry with methods and paths lets only those requests through", async () => {
  const { network } = (await new Place().loadText(entry('methods: [get], paths: ["/v1/**"]'))).policy;
  const requests = ["GET https://a.test/v1/x", "POST https://a.test/v1/x", "GET https://a.test/v2"];
  expect(passing(network, requests)).toEqual(requests.slice(0, 1));
});

test.each([
  [entry("paths: []"), /list of paths is empty/],
  [entry("methods: []"), /list of methods is empty/],
  [entry("paths: [v1]"), /must start with \//],
  [entry("methods: [CONNECT]"), /CONNECT can never match/],
  [entry("methods: [GTE]"), /Did you mean "GET"/],
  [entry("methods: GET"), /Expected a list/],
  [entry("method: [GET]"), /Did you mean "methods"/],
  ["network: { deny: [{ host: a.test, paths: [/a] }] }", /write a rule/],
  ["network: { unlisted: allow }", /deny or ask/],
  ["{ profile: text, network: { unlisted: ask } }", /text profile/],
  ["network: { max_sent: { per_run: 100 } }", /no unit/],
  ["network: { max_sent: { per_host: 0B } }", /not above zero/],
  ["network: { proxy: 'socks5://me:canary@p.test' }", /not an http or https URL/],
  ["network: { proxy: 'http://me:canary@p.test/proxy.pac' }", /PAC file/],
  ["network: { proxy: { url: 'http://p.test', except: [10.0.0.0/8] } }", /except\[0\]/],
  ["network: { ca: missing.pem }", /missing.pem is missing/],
  ["network: { ca: policy.yaml }", /no PEM certificate/],
  ["approvals: { timeout: 5 }", /as in 5m/],
  ["approvals: { webhook: hooks.test/canary }", /not an http or https URL/],
  [rule("on: exec, then: allow"), /only deny or ask/],
  [rule("on: exce, then: deny"), /Did you mean "exec"/],
  [rule("then: deny"), /on: This key is missing/],
  [rule("true: exec, then: deny"), /YAML 1.1/],
  [rule("on: exec, than: deny"), /Did you mean "then"/],
  [rule("on: exec, when: '', then: deny"), /condition is empty/],
  [rule("on: exec, when: ! false, then: deny"), /drops the !/],
  [rule("on: exec, when: action.hots == 'a', then: deny"), /rules\[0\].when: /],
  [rule("on: exec, when: action.program == 'rm', then: deny, examples: { match: [ls] }"), /rules\[0\].examples: /],
  ["rules: [{ name: a, on: exec, then: ask }, { name: a, on: http, then: ask }]", /already named "a"/],
  ["rules: [{ name: '/etc/cordon/policy.yaml: a', on: exec, then: ask }]", /cannot be a rule's name/],
  ["rules: [{ name: network.unlisted, on: exec, then: ask }]", /taken for a setting/],
  ["workspace: { hide: ['{a,!b}'] }", /negation/],
])("%s is refused with its line and the cause", async (text, cause) => {
  const refusal = await refusalOf(new Place().loadText(`# first line\n${text}`));
  expect(refusal).toMatch(/policy.yaml:2: /);
  expect(refusal).toMatch(cause);
  expect(refusal).not.toContain("canary");
});

test("a limited entry beside an unlimited one is pointed out", async () => {
  const notes = async (allow: string): Promise<string[] | undefined> =>
    (await new Place().loadText(entry("methods: [GET]"), { allow: [allow] })).upstreamNotes;
  expect(await notes("*.test")).toEqual([expect.stringMatching(/network.allow\[0\] do not limit it/)]);
  expect(await notes("a.test:8443")).toEqual([]);
});

test("a rule keeps its key on under a YAML 1.1 directive, and its condition may wrap", async () => {
  const place = new Place();
  const text =
    "%YAML 1.1\n---\nrules:\n  - name: a\n    on: exec\n    when: action.program == 'rm'\n      && true\n    then: ask";
  const origin = `${place.root}/policy.yaml:4`;
  const expected = [{ name: "a", on: "exec", when: "action.program == 'rm' && true", effect: "ask", origin }];
  expect((await place.loadText(text)).policy.rules).toEqual(expected);
  expect((await place.loadText(text)).policy.rules).toEqual(expected);
});

test("what is shown or recorded has no login, webhook path or PEM text", async () => {
  const place = new Place();
  const path = place.write("ca.pem", `${KEY}\n${ROOT}`);
  const { policy } = await place.loadText(
    "network: { ca: ca.pem, proxy: 'http://canary:canary@p.test:3128' }\napprovals: { webhook: 'https://h.test/canary?canary' }",
  );
  expect([policy.network.ca, policy.network.proxy?.url]).toEqual([[`${ROOT}\n`], "http://canary:canary@p.test:3128"]);
  const fingerprint = new X509Certificate(ROOT).fingerprint256.replaceAll(":", "").toLowerCase();
  for (const shown of [JSON.stringify(withoutSecrets(policy)), describePolicy(policy).join("\n")]) {
    expect(shown).not.toMatch(/canary|BEGIN/);
    for (const kept of [path, fingerprint, "p.test:3128", "https://h.test/"]) expect(shown).toContain(kept);
  }
});

test.each([
  [ROOT.slice(0, 200), /cut off/],
  [ROOT.replace(/\n.*\n/, "\n"), /damaged/],
])("a faulty certificate stops the run (%#)", async (pem, cause) => {
  const place = new Place();
  place.write("ca.pem", `${OTHER_ROOT}\n${pem}`);
  expect(await refusalOf(place.loadText("network: { ca: [ca.pem] }"))).toMatch(cause);
});

test("the person's own roots are followed once each, but not from the project", async () => {
  const place = new Place();
  const own = place.write("own.pem", `${ROOT}\n${KEY}`);
  Object.assign(place.host.env, {
    SSL_CERT_FILE: own,
    CURL_CA_BUNDLE: own,
    NODE_EXTRA_CA_CERTS: place.write("project/ca.pem", OTHER_ROOT),
  });
  expect((await place.load()).policy.network.ca).toEqual([`${ROOT}\n`]);
  place.write("home/.npmrc", `cafile=${place.write("npm.pem", OTHER_ROOT)}`);
  expect((await place.load({ allow: ["npm"] })).policy.network.ca).toEqual([`${ROOT}\n`, `${OTHER_ROOT}\n`]);
});

test("the proxy is the policy's, or else the environment's, or else npm's", async () => {
  const place = new Place();
  const proxy = async (text: string = "version: 1"): Promise<unknown> =>
    (await place.loadText(text, { allow: ["npm"] })).policy.network.proxy;
  place.write("project/.npmrc", "https-proxy=http://project.test");
  expect(await proxy()).toBeUndefined();
  place.write("home/.npmrc", "https-proxy=http://npm.test:8080/");
  expect(await proxy()).toMatchObject({ url: "http://npm.test:8080" });
  Object.assign(place.host.env, { HTTPS_PROXY: "env.test:3128", NO_PROXY: ".Corp.test:443, 192.0.2.1,10.0.0.0/8,::1" });
  expect(await proxy()).toMatchObject({
    url: "http://env.test:3128",
    except: ["corp.test", "*.corp.test", "192.0.2.1"],
  });
  expect(await proxy("network: { proxy: 'https://own.test' }")).toMatchObject({ url: "https://own.test", except: [] });
  expect(await proxy("network: { proxy: none }")).toBeUndefined();
  place.host.env.NO_PROXY = "*";
  expect(await proxy()).toBeUndefined();
});

test("a proxy variable that cannot be followed is pointed out", async () => {
  const place = new Place();
  place.host.env.https_proxy = "socks5://me:canary@p.test";
  const { policy, upstreamNotes } = await place.load({ allow: ["a.test"] });
  expect(policy.network.proxy).toBeUndefined();
  expect(upstreamNotes).toEqual(["https_proxy is not an http or https URL, so connections are made directly."]);
});

test.each([
  ["network: { unlisted: ask }", "network.unlisted: ask"],
  ["network: { proxy: 'http://me:canary@p.test' }", "network.proxy: http://(not shown)@p.test"],
  ["network: { proxy: none }", "network.proxy: none"],
  ["network: { ca: ca.pem }", "project/ca.pem"],
  ["approvals: { webhook: 'https://h.test/canary' }", "approvals.webhook: https://h.test/(not shown)"],
  [entry("methods: [PUT], paths: [/a]"), "a.test PUT /a"],
])("a project's %s needs trust", async (text, opening) => {
  const place = new Place();
  place.write("project/ca.pem", ROOT);
  place.write("project/cordon.yaml", text);
  expect(await refusalOf(place.load())).toContain(opening);
  await trustProject(place.project, place.host);
  await place.load();
});

test("a project's rules, max_sent and timeout apply without trust", async () => {
  const place = new Place();
  place.write(
    "project/cordon.yaml",
    `${rule("on: exec, then: ask")}\nnetwork: { max_sent: { per_host: 1KiB } }\napprovals: { timeout: 1m }`,
  );
  const { rules, network, approvals } = (await place.load()).policy;
  expect([rules.length, network.maxSent, approvals]).toEqual([1, { perHost: 1024 }, { timeout: 60_000 }]);
});

test("trust ends when the certificates in a ca file change", async () => {
  const place = new Place();
  place.write("project/ca.pem", ROOT);
  place.write("project/cordon.yaml", "network: { ca: ca.pem }");
  await trustProject(place.project, place.host);
  await place.load();
  place.write("project/ca.pem", OTHER_ROOT);
  expect(await refusalOf(place.load())).toMatch(/has changed since you trusted it/);
});

test("a live run takes changes to the network and rules, and no others", async () => {
  const place = new Place();
  const { policy } = await place.loadText(`${rule("on: exec, then: ask")}\nenv: { A: a, B: b }`);
  const changes = async (text: string): Promise<unknown> => liveChanges(policy, (await place.loadText(text)).policy);
  expect(await changes(`env: { B: b, A: a }\n${rule("on: exec, then: ask")}`)).toEqual({
    applied: [],
    needsRestart: [],
  });
  expect(await changes("network: { allow: [a.test], publish: [3000] }")).toEqual({
    applied: ["network.allow", "rules"],
    needsRestart: ["env", "network.publish"],
  });
});
