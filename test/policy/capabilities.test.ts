import { symlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { CAPABILITY_SCHEMAS } from "../../src/core/capabilities/index.ts";
import { CHOICES } from "../../src/policy/choices.ts";
import { describePolicy } from "../../src/policy/describe.ts";
import { liveChanges } from "../../src/policy/live.ts";
import { type PolicyRequest, withoutSecrets } from "../../src/policy/load.ts";
import { trustProject } from "../../src/policy/trust.ts";
import { Lister } from "../../src/workspace/hide/listing.ts";
import { Place, refusalOf } from "./support.ts";

const SECRET = "canary0made0up0value1234";
const api = (keys: string = "credential: { env: KEY }", name: string = "api") =>
  `  ${name}: { kind: http, url: "https://api.test/v1", ${keys} }\n`;
const one = (keys?: string, name?: string) => `capabilities:\n${api(keys, name)}`;
const aws = (credential: string) =>
  `capabilities:\n  s3: { kind: aws, service: s3, bucket: shop, credential: ${credential} }\n`;

test("capabilities resolve in the order written, with absolute paths and a lifetime", async () => {
  const place = new Place();
  const { policy } = await place.loadText(
    one("credential: { file: keys/a }, expires: 15m") + api("credential: { file: ~/b }", "Other_1"),
  );
  expect(policy.capabilities).toMatchObject([
    { name: "api", rule: "capabilities.api", lifetime: 900_000, folder: place.root },
    { name: "Other_1", spec: { credential: { file: join(place.host.home, "b") } } },
  ]);
  expect(policy.capabilities?.[0].spec.credential).toEqual({ file: join(place.root, "keys/a") });
  expect((await place.loadText("capabilities: {}")).policy).not.toHaveProperty("capabilities");
});

test("a path is made absolute at any depth of a credential", async () => {
  const place = new Place();
  const credential = { app: { id: 1, installation: 2, key: { file: "project/app.txt" } } };
  const { policy } = await place.loadText(
    JSON.stringify({ capabilities: { repo: { kind: "github", repo: "acme/app", credential } } }),
  );
  expect(policy.capabilities?.[0].spec.credential).toMatchObject({
    app: { key: { file: join(place.project, "app.txt") } },
  });
  expect(policy.workspace.hide).toEqual(["./app.txt"]);
});

test("the kinds that rules know are those that have a schema", () => {
  expect(CHOICES.kind).toEqual(Object.keys(CAPABILITY_SCHEMAS));
});

test.each<[string, RegExp]>([
  ["capabilities:\n  a:\n    kind: htpp", /yaml:3: capabilities.a.kind: .*\nDid you mean "http"/],
  ["capabilities:\n  a: { kind: ftp-server }", /Use http or git/],
  ["capabilities:\n  a: { url: x }", /yaml:2: capabilities.a.kind: This key is missing.\nAdd one of: http/],
  ["capabilities:\n  a: http", /capabilities.a: Expected keys with values/],
  ["capabilities: [a]", /capabilities: Expected keys with values/],
  [one("credential: { env: KEY }, method: [GET]"), /yaml:2: capabilities.api.method: .*\nDid you mean "methods"/],
  [one("credential: { env: KEY }, branches: [a]"), /kind http.\nThe keys here are: kind, url/],
  [one("credentials: { env: KEY }"), /Did you mean "credential"/],
  [one("uses: 1"), /credential: This key is missing.\nWrite one of: { env: NAME }, { file: PATH }/],
  [one("credential: { comand: [a] }"), /Did you mean "command"/],
  [one("credential: { command: gh auth token }"), /command: \[PROGRAM, ARGUMENT\]/],
  [one("credential: { env: A, file: b }"), /not a credential of the kind http/],
  [one("credential: { env: KEY }, auth: barer"), /Did you mean "bearer"/],
  [one("credential: { env: KEY }, methods: []"), /methods: This is empty/],
  [one("credential: { env: KEY }, paths: [v1]"), /paths\[0\]: No request could match/],
  [one("credential: { env: KEY }, expires: 15"), /has no unit.\nAdd one, as in 15m/],
  [one("credential: { env: KEY }, expires: 30d"), /expires: "30d" is longer than 24d/],
  [one("credential: { env: KEY }, uses: 0"), /uses: The number is too small/],
  [one("credential: { env: KEY }, token_env: a-b"), /token_env: A variable's name/],
  [aws("{ kubeconfig: a }"), /Write one of: { profile: NAME }/],
  [one(undefined, "a/b"), /cannot be a capability's name/],
  [one(undefined, "a_"), /cannot be a capability's name/],
  [one(undefined, "a_b") + api(undefined, "A-b"), /yaml:3: .* differs from "a_b"/],
  [`profile: text\n${one()}`, /yaml:2: capabilities: The text profile has no network/],
  ["rules: [{ name: capabilities.api, on: capability, then: deny }]", /could be taken for a setting/],
  ["rules: [{ name: a, on: capability, when: \"action.kind == 'postgresql'\", then: deny }]", /can never match/],
  ["rules: [{ name: a, on: capability, when: \"action.detail == ''\", then: deny }]", /detail/],
])("%s is refused with the cause", async (text, message) => {
  expect(await refusalOf(new Place().loadText(text))).toMatch(message);
});

test.each([
  one(`credential: ${SECRET}`),
  one(`credential: [${SECRET}]`),
  one(`credential: { ${SECRET} }`),
  one(`credential: { ${SECRET}: a }`),
  one(`credential: { ${SECRET}: a, ${SECRET}: b }`),
  one(`credential: *${SECRET}`),
  one(`credential: !${SECRET} a`),
  one(`credential: { value: ${SECRET} }`),
  one(`credential: { env: "a-${SECRET}" }`),
  one(`credential: { env: ghp_${SECRET} }`),
  one(`credential: { command: [echo, ghp_${SECRET}] }`),
  one(`credential: { file: sk-ant-${SECRET} }`),
  one(`token: ${SECRET}`),
  `capabilities:\n  a: { kind: http, url: "https://me:${SECRET}@api.test", credential: { env: KEY } }`,
])("the pasted credential in %s is refused, and not repeated", async (text) => {
  const place = new Place();
  place.write("project/cordon.yaml", text);
  const message = await refusalOf(place.load());
  expect(message).toContain("cordon.yaml:2");
  expect(message).not.toContain(SECRET);
});

test("a name that is accepted makes a DNS label", async () => {
  const place = new Place();
  let accepted = 0;
  await fc.assert(
    fc.asyncProperty(fc.stringMatching(/^[aZ0_./é-]{1,4}$/), async (name) => {
      const loaded = await place.loadText(one(undefined, JSON.stringify(name))).catch(() => undefined);
      if (!loaded) return;
      accepted++;
      expect(name.toLowerCase().replaceAll("_", "-")).toMatch(/^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/);
    }),
  );
  expect(accepted).toBeGreaterThan(0);
});

test.each<[string, PolicyRequest, RegExp]>([
  [`${one()}pass_env: [CI, KEY]`, {}, /yaml:3: pass_env\[1\]: KEY holds the credential of capabilities.api/],
  [`${one()}env: { KEY: a }`, {}, /yaml:3: env.KEY: KEY holds/],
  [one(), { env: ["KEY"] }, /^--env: KEY holds/],
  [one(), { env: ["KEY=a"] }, /^--env: KEY holds/],
  [aws("{ env: AWS_ACCESS_KEY_ID }"), { env: ["AWS_SECRET_ACCESS_KEY"] }, /AWS_SECRET_ACCESS_KEY holds/],
  [aws("{ env: AWS_SECRET_ACCESS_KEY }"), { env: ["AWS_SESSION_TOKEN"] }, /AWS_SESSION_TOKEN holds/],
  [`${aws("{ profile: dev }")}mounts: [~/.aws]`, {}, /mounts\[0\]: This would show .*credentials/],
  [`${one("credential: { file: keys/a }")}mounts: [keys]`, {}, /yaml:3: mounts\[0\]: This would show/],
  [`${one("credential: { file: link }")}mounts: [keys]`, {}, /This would show .*keys\/a/],
  [one("credential: { file: project/.git/token }"), {}, /cannot be hidden/],
  [one("credential: { file: /usr/local/etc/token }"), {}, /cannot be hidden/],
  [`${one("credential: { env: KEY }, token_env: T")}env: { T: a }`, {}, /env.T: T is also the token_env/],
  [
    one("credential: { env: A }, token_env: T") + api("credential: { env: B }, token_env: T, require_token: true", "b"),
    {},
    /capabilities.b.token_env: T is also the token_env of capabilities.api/,
  ],
])("%s with the flags %j is refused", async (text, request, message) => {
  const place = new Place();
  symlinkSync(place.write("keys/a", SECRET), join(place.root, "link"));
  place.write("home/.aws/credentials", SECRET);
  expect(await refusalOf(place.loadText(text, request))).toMatch(message);
});

test("other variables and mounts are shown, and tokens may take the credential's name", async () => {
  const place = new Place();
  place.write("data/a", "");
  const text = `${one("credential: { env: KEY }, token_env: KEY") + api("credential: { file: keys/a }, token_env: KEY", "b")}mounts: [data]`;
  const { policy } = await place.loadText(text, { env: ["CI"] });
  expect([policy.passEnv, policy.mounts]).toEqual([["CI"], [join(place.root, "data")]]);
});

test("a credential's file in the project is hidden, whatever show says and however it is reached", async () => {
  const place = new Place();
  symlinkSync(place.write("project/[a].txt", SECRET), join(place.root, "link"));
  place.write("project/other.txt", "");
  const { policy } = await place.loadText(`${one("credential: { file: link }")}workspace: { show: ["*.txt"] }`);
  expect(new Lister(place.project, policy.workspace).list("").findings).toEqual([["hidden", "[a].txt"]]);
});

test("a project's script that prints a credential is protected, and an edit of it ends the trust", async () => {
  const place = new Place();
  place.write("project/token.sh", "echo a");
  place.write("project/cordon.yaml", one("credential: { command: [sh, token.sh, 'a b'] }, methods: [PUT]"));
  const message = await refusalOf(place.load());
  expect(message).toContain(
    "api: http, url https://api.test/v1, methods [PUT], credential { command [sh token.sh 'a b'] }",
  );
  expect(message).toContain("runs on the host");
  await trustProject(place.project, place.host);
  expect((await place.load()).policy.workspace.protect).toEqual(["./token.sh"]);
  place.write("project/token.sh", "echo b");
  expect(await refusalOf(place.load())).toContain("has changed since you trusted it");
});

test("a credential's file that becomes a link ends the trust, and its target is shown", async () => {
  const place = new Place();
  place.write("project/cordon.yaml", one("credential: { file: token }"));
  await trustProject(place.project, place.host);
  await place.load();
  symlinkSync(place.write("home/private", SECRET), join(place.project, "token"));
  expect(await refusalOf(place.load())).toMatch(/has changed.*token leads to .*home\/private/s);
});

test("a command's arguments are neither shown nor recorded", async () => {
  const { policy } = await new Place().loadText(one(`credential: { command: [vault, --token, ${SECRET}] }`));
  expect(JSON.stringify(policy)).toContain(SECRET);
  for (const shown of [describePolicy(policy).join("\n"), JSON.stringify(withoutSecrets(policy))]) {
    expect(shown).toMatch(/api.test\/v1.*vault/);
    expect(shown).not.toContain(SECRET);
  }
});

test("a reload takes no capability, VM setting or image, and nothing at all under another profile", async () => {
  const place = new Place();
  const load = async (text: string) => (await place.loadText(text)).policy;
  const before = await load("profile: production");
  const edited = `profile: production\nimage: a:1\nvm: { emulation: accept }\n${one("credential: { env: K }, expires: 1m")}`;
  expect(liveChanges(before, await load(`${edited}approvals: { timeout: 1s }`))).toEqual({
    applied: ["approvals"],
    needsRestart: ["vm", "image", "capabilities"],
  });
  expect(liveChanges(before, await load("isolation: vm\nvm: { emulation: refuse }"))).toEqual({
    applied: [],
    needsRestart: ["profile", "rules"],
  });
});
