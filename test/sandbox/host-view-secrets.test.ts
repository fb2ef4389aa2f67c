import { execFileSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Probe } from "../../src/sandbox/container/host-view/probe.ts";
import { miseTools, redactMavenSettings, redactSettings } from "../../src/sandbox/container/host-view/redact.ts";
import { RootPlan } from "../../src/sandbox/container/host-view/root-plan.ts";
import { addSettings } from "../../src/sandbox/container/host-view/system.ts";
import { homeWith } from "./host-view-support.ts";

const SECRET_SETTINGS = [
  "//registry.test/:_authToken=CANARY",
  "  //registry.test/:_password = CANARY",
  "_auth=CANARY",
  "; old token: CANARY",
  "registry=https://user:CANARY@registry.test/",
  "index-url = https://CANARY@registry.test/simple?sig=CANARY",
  "extra-index-url =\n    https://a:b@CANARY@registry.test/",
  "password:CANARY",
  "password =\n    CANARY",
  '[url "https://x:CANARY@git.test/"]',
  "[http]\n\textraHeader = Authorization: \\\nCANARY",
  "[http] extraHeader = CANARY",
  '[credential "https://git.test"]\n\thelper = !echo CANARY',
];

test("no mix of secret settings survives, and ordinary ones do", () => {
  const lines = fc.array(fc.constantFrom(...SECRET_SETTINGS, "fund=false", "", "[global]"));
  fc.assert(
    fc.property(lines, fc.constantFrom("\n", "\r\n"), (mix, lineEnd) => {
      const redacted = redactSettings(["init-author-name=Test User", ...mix].join("\n").replaceAll("\n", lineEnd));
      expect(redacted).not.toContain("CANARY");
      expect(redacted).toContain("init-author-name=Test User");
    }),
  );
});

test("git reads a redacted configuration", () => {
  const input = redactSettings("[http]\n\textraHeader = CANARY\n\tpostBuffer = 5\n[init]\n\tdefaultBranch = main\n");
  expect(execFileSync("git", ["config", "--file", "-", "--list"], { input, encoding: "utf8" })).toBe(
    "http.postbuffer=5\ninit.defaultbranch=main\n",
  );
});

test("Maven keeps its mirrors and loses its passwords", () => {
  const secret = "<!-- CANARY --><proxies /><servers><server><password>CANARY</password></server></servers>";
  expect(redactMavenSettings(`<settings>${secret}<url>https://a:CANARY@repo.test</url></settings>`)).toBe(
    "<settings><proxies /><url>https://repo.test</url></settings>",
  );
});

test("mise keeps its tools and loses its variables", () => {
  expect(miseTools('[env]\nA = "CANARY"\n[tools]\nnode = "20"\n[settings]\nb = 1\n')).toBe('[tools]\nnode = "20"\n');
});

test("a toolchain loses its private keys and npm's token, and keeps its certificates and npm's prefix", () => {
  const view = homeWith({
    "node/include/node/a": "",
    "node/bin/node": "",
    "node/etc/ca.pem": "-----BEGIN CERTIFICATE-----",
    "node/etc/client.pem": "-----BEGIN EC PRIVATE KEY-----",
    "node/lib/node_modules/npm/npmrc": "prefix=/opt\n_auth=CANARY\n",
  }).plan({ PATH: "~/node/bin" });
  expect(view.shown(["node/etc/ca.pem", "node/etc/client.pem"])).toEqual(["node/etc/ca.pem"]);
  expect(view.entries.flatMap((entry) => (entry.kind === "view" ? entry.mask : []))).toContainEqual(
    expect.objectContaining({ path: "lib/node_modules/npm/npmrc", content: Buffer.from("prefix=/opt\n") }),
  );
});

test("system settings are copied or bound without their secrets, and only if everyone may read them", () => {
  const big = ["1", "2", "3", "4", "5", "server.key"].map((name) => [`etc/big/${name}`, "CANARY"]);
  const { home, project } = homeWith({
    ...Object.fromEntries(big),
    "etc/npmrc": "a=1\n_auth=CANARY",
    "etc/private": "CANARY",
  });
  for (const name of ["big", "npmrc"]) chmodSync(join(home, "etc", name), 0o755);
  chmodSync(join(home, "etc/private"), 0o600);
  const plan = new RootPlan(new Probe(), { cwd: project, env: {}, home, user: "test", stateDir: "/absent" }, project);
  for (const name of ["big", "npmrc", "private"]) addSettings(plan, join(home, "etc", name));
  expect(plan.entries()).toEqual([
    { kind: "system", path: join(home, "etc/big") },
    { kind: "file", path: join(home, "etc/big/server.key"), content: Buffer.alloc(0) },
    { kind: "file", path: join(home, "etc/npmrc"), content: Buffer.from("a=1\n") },
  ]);
});
