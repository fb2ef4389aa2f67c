import { type SpawnSyncReturns, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Place } from "./support.ts";

const REPOSITORY = join(import.meta.dirname, "../..");
let folder: string;

beforeAll(() => {
  folder = mkdtempSync(join(tmpdir(), "cordon-commands-"));
  const contents = 'require("./src/cli/main.ts").main(process.argv.slice(2));';
  // The libraries stay outside the bundle, so that NODE_DEBUG shows which of them get loaded.
  buildSync({
    stdin: { contents, resolveDir: REPOSITORY },
    outfile: join(folder, "cli.cjs"),
    bundle: true,
    platform: "node",
    packages: "external",
    logLevel: "error",
  });
});
afterAll(() => rmSync(folder, { recursive: true }));

function cordon(place: Place, args: string[], env: Record<string, string> = {}): SpawnSyncReturns<string> {
  const { home, stateDir } = place.host;
  return spawnSync(process.execPath, [join(folder, "cli.cjs"), ...args], {
    cwd: place.project,
    env: { ...place.host.env, HOME: home, CORDON_HOME: stateDir, NODE_PATH: join(REPOSITORY, "node_modules"), ...env },
    encoding: "utf8",
    maxBuffer: 2 ** 26,
  });
}

test("init, an edit and trust lead to the policy that show prints", () => {
  const place = new Place();
  place.write("project/package.json", "{}");
  expect(cordon(place, ["init"]).stdout).toMatch(/Wrote and trusted.*network.allow: npm/s);
  expect(cordon(place, ["init"]).status).toBe(125);
  expect(cordon(place, ["policy", "show"]).stdout).toMatch(/network.allow +registry.npmjs.org:443 /);
  place.write("project/cordon.yaml", 'env: { A: "\\e[2J" }\nnetwork: { allow: [example.com] }');
  const stopped = cordon(place, ["policy", "show"]);
  expect([stopped.status, stopped.stdout]).toEqual([125, ""]);
  expect(stopped.stderr).toContain("env: A=\\x1b[2J");
  expect(cordon(place, ["trust"]).stdout).toContain("network.allow: example.com");
  expect(cordon(place, ["policy", "show"]).stdout).toContain("example.com:80,443");
});

test("show takes a run's flags, and prints no variable's value", () => {
  const place = new Place();
  const args = ["policy", "show", "--env", "KEY=canary", "--allow", "a.test", "--allow", "b.test", "--timeout", "90s"];
  const [text, json] = [cordon(place, args).stdout, cordon(place, [...args, "--json"]).stdout];
  expect(text).toMatch(/env +KEY\n.*time 1m30s.*a.test.*b.test/s);
  expect(JSON.parse(json).limits).toEqual({ time: 90_000 });
  expect(text + json).not.toContain("canary");
});

test("yaml and zod are loaded only for a policy that has not been seen before", () => {
  const place = new Place();
  const libraries = (): string[] => {
    const { stderr, status } = cordon(place, ["policy", "show", "--allow", "npm"], { NODE_DEBUG: "module" });
    expect(status).toBe(0);
    return ["yaml", "zod", "node:crypto"].filter(
      (name) => stderr.includes(`REQUEST ${name} `) || stderr.includes(`built-in module ${name}`),
    );
  };
  expect(libraries()).toEqual([]);
  place.write("project/cordon.yaml", "workspace: { hide: [a] }");
  expect(libraries()).toEqual(["yaml", "zod"]);
  expect(libraries()).toEqual([]);
});

test.each([[[]], [["--json"]]])("what import %j prints is a policy, and what is lost goes to stderr", (flags) => {
  const place = new Place();
  const settings = {
    network: { allowedDomains: ["a.test"], deniedDomains: [], httpProxyPort: 8080 },
    filesystem: { denyRead: ["a\u202eb"], allowWrite: ["."], denyWrite: [] },
  };
  const { stdout, stderr } = cordon(place, [
    "policy",
    "import",
    place.write("srt.json", JSON.stringify(settings)),
    ...flags,
  ]);
  expect(stderr).toContain("WIDER: network.httpProxyPort");
  const shown = JSON.parse(cordon(place, ["policy", "show", "--json", "--policy", place.write("new", stdout)]).stdout);
  expect([shown.network.allow[0].host, shown.workspace.hide]).toEqual(["a.test", ["./a\u202eb"]]);
});

test("schema/policy.schema.json is what `cordon policy schema` prints", () => {
  const stored = readFileSync(join(REPOSITORY, "schema/policy.schema.json"), "utf8");
  expect(stored).toBe(cordon(new Place(), ["policy", "schema"]).stdout);
});
