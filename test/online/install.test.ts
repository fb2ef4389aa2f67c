// Real installs by an ordinary user, outside the checkout. Each from git builds Cordon anew, so those wait for
// `npm run test:install`, which also packs a fresh clone. They get what is committed.
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ROOT } from "../../scripts/steps.mjs";
import { NODE_LTS } from "../../scripts/test-tools.mjs";
import { VERSION } from "../../src/core/version.ts";
import { ONE_USER, World } from "../e2e/world.ts";
import { useRegistry } from "./registry.ts";

const IS_EVERY = Boolean(process.env.CORDON_TEST_EVERY_INSTALL);
const SLOW = 1_200_000;
const PLACES = [
  ["globally, on the current LTS", NODE_LTS, "--global"],
  ["in a project, on this Node", process.execPath, ""],
  ["globally, on this Node", process.execPath, "--global"],
  ["in a project, on the current LTS", NODE_LTS, ""],
];

const PROJECT = {
  ".gitignore": "node_modules\n",
  "package.json": JSON.stringify({ name: "app", scripts: { test: "node check.cjs" }, dependencies: { ms: "2" } }),
  "show-key": "echo $ANTHROPIC_API_KEY",
  "check.cjs": 'require("fs").writeFileSync("result.txt", String(require("ms")("2s")));',
};
const SDK_PROGRAM = `import { type Policy, Sandbox } from "cordon";
const policy: Policy = { rules: [{ name: "r", on: "exec", when: "action.program == 'id'", then: "deny" }] };
const sandbox = await Sandbox.create({ policy });
const result = await sandbox.runCommand("sh", ["-c", "echo inside; id || echo denied"]);
console.log((await result.stdout()).trim());
await sandbox.stop();
// @ts-expect-error
export const wrong: Policy = { network: { alow: [] } };
`;

let shared = "";
let packed = "";
const inShared = (program: string, ...args: string[]) =>
  execFileSync(program, args, { cwd: shared, encoding: "utf8", stdio: "pipe" });

function tarball() {
  if (packed) return packed;
  if (IS_EVERY) inShared("git", "clone", "-q", "--no-local", "--depth=1", ROOT, "clone");
  execFileSync("npm", ["pack", "--pack-destination", shared], {
    cwd: IS_EVERY ? `${shared}/clone` : ROOT,
    stdio: "pipe",
  });
  rmSync(join(shared, "clone"), { recursive: true, force: true });
  packed = join(shared, `cordon-${VERSION}.tgz`);
  return packed;
}

beforeAll(() => {
  shared = mkdtempSync(join(tmpdir(), "cordon-install-"));
  if (IS_EVERY) inShared("git", "clone", "-q", "--bare", "--no-local", "--depth=1", ROOT, "cordon.git");
  inShared("chown", "-R", `${ONE_USER.uid}:${ONE_USER.gid}`, ".");
});
afterAll(() => rmSync(shared, { recursive: true, force: true }));

function userWith(node: string) {
  const world = new World(ONE_USER, { ...PROJECT, "../tool/package.json": "{}", "../tool/main.mts": SDK_PROGRAM });
  useRegistry(world);
  const bins = ["../prefix/bin", "../tool/node_modules/.bin"].map((folder) => world.path(folder));
  world.env.PATH = [...bins, dirname(node), "/usr/bin", "/bin"].join(":");
  const npm = (words: string) =>
    world.host(`cd ~/tool; npm_config_prefix=~/prefix npm_config_cache=${shared}/cache npm ${words}`);
  return { world, npm };
}

/** The lines of the README's first screen that need no agent and end by themselves. */
function readmeExample() {
  const [firstScreen] = readFileSync(join(ROOT, "README.md"), "utf8").split("\n## ");
  const lines = firstScreen.match(/^cordon (run .*-- .*npm|why|report|diff|apply)\b.*/gm);
  expect(lines.join("\n")).toMatch(/^cordon run[\s\S]*^cordon diff[\s\S]*^cordon apply/m);
  return lines.join("\n");
}

async function expectWorking(world: World, node: string) {
  const installed = await world.host('dirname "$(dirname "$(realpath "$(command -v cordon)")")"');
  expect(installed).toContain(world.home);
  world.bin = join(installed, "bin/cordon");
  const compilers = ["cc", "gcc", "clang"].map((name) => [`../bare/${name}`, "#!/bin/sh\ntouch ~/compiled; exit 1\n"]);
  world.write(Object.fromEntries(compilers));
  world.env.PATH = `${world.path("../bare")}:${world.env.PATH}`;
  await world.host(`chmod -R a-w ${installed}`);
  await world.commitAll();

  expect(await world.host(readmeExample())).toContain("result.txt");
  expect(world.read("result.txt")).toBe("2000");
  const version = execFileSync(node, ["--version"], { encoding: "utf8" }).trim();
  expect(readdirSync(join(world.state, "cache/code"))).toEqual([expect.stringContaining(version)]);

  // What is read only now and then: a preset, the broker, the console.
  const token = await world.host("cordon run --agent opencode -- sh ./show-key", {
    env: { ANTHROPIC_API_KEY: "made-up" },
  });
  expect(token).toMatch(/^(?!made-up)./);
  const ui = await world.spawn([world.bin, "ui"]).sees(/http:\/\/\S+/);
  expect((await fetch(/http:\/\/[^/\s]+/.exec(ui.stdout + ui.stderr)[0])).status).toBe(200);

  // A global package is imported through a link.
  await world.host(
    `cd ~/tool; [ -e node_modules/cordon ] || { mkdir -p node_modules; ln -s ${installed} node_modules; }`,
  );
  const tsc = [join(ROOT, "node_modules/typescript/bin/tsc"), "--strict", "--skipLibCheck", "--module", "nodenext"];
  const types = ["--types", "node", "--typeRoots", join(ROOT, "node_modules/@types")];
  execFileSync(process.execPath, [...tsc, ...types, "main.mts"], { cwd: world.path("../tool"), stdio: "inherit" });
  expect(await world.host("node ~/tool/main.mjs")).toBe("inside\ndenied");
  expect(world.has("../compiled")).toBe(false);
}

test("the package holds what is read at run time, its manual and the licences, and no more", { timeout: SLOW }, () => {
  const paths = inShared("tar", "-tzf", tarball()).replaceAll("package/", "").trim().split("\n");
  const inPackage = (path: string) => execFileSync("tar", ["-xzOf", tarball(), `package/${path}`], { maxBuffer: 1e8 });
  const tops = new Set(paths.map((path) => path.replace(/^((dist\/)?[^/]+).*/, "$1")));
  const built = ["THIRD-PARTY.txt", "cli", "console", "native", "sdk", "types"].map((name) => `dist/${name}`);
  const pages = ["CONTRIBUTING.md", "LICENSE", "README.md", "SECURITY.md"];
  expect([...tops].sort()).toEqual(
    [...pages, "agents", "bin", "deploy", "docs", "native", "package.json", "schema", ...built].sort(),
  );
  expect(paths.filter((path) => /\.cache$|\.map$|\.draft$|^dist\/.*\/sources(\.json|-arm64)?$/.test(path))).toEqual([]);
  expect(paths).toEqual(expect.arrayContaining(["dist/cli/libpg-query.wasm", "schema/policy.schema.json"]));

  // A program that needs the machine's C library names its loader.
  const programs = paths.filter((path) => path.startsWith("dist/native/"));
  expect(programs.length).toBeGreaterThanOrEqual(process.arch === "x64" ? 3 : 2);
  for (const path of programs) expect(inPackage(path).subarray(0, 4096).includes("/ld-"), path).toBe(false);
  expect(readFileSync("/bin/sh").subarray(0, 4096).includes("/ld-")).toBe(true);

  const manifest = JSON.parse(inPackage("package.json").toString());
  expect(Object.keys(manifest.scripts).filter((name) => /^(pre|post)?install$/.test(name))).toEqual([]);
  expect(manifest).toMatchObject({ private: true });
  expect([manifest.os, manifest.cpu]).toEqual([undefined, undefined]);
  const notices = inPackage("dist/THIRD-PARTY.txt").toString();
  for (const name of ["commander", "libpg-query", "preact", "yaml", "zod"]) expect(notices).toContain(`=\n${name} `);
});

for (const [place, node, flags] of IS_EVERY ? PLACES : PLACES.slice(0, 2)) {
  describe.skipIf(!existsSync(node))(`${place} (the LTS needs micromamba)`, { timeout: SLOW }, () => {
    test("the tarball runs the README's example and the SDK, with no script and no compiler", async () => {
      const { world, npm } = userWith(node);
      await npm(`install --ignore-scripts ${flags} ${tarball()}`);
      await expectWorking(world, node);
    });
    if (!IS_EVERY) return;
    test("an install from git runs the README's example and the SDK", async () => {
      const { world, npm } = userWith(node);
      await npm(`install ${flags} git+file://${shared}/cordon.git`);
      await expectWorking(world, node);
    });
  });
}

if (IS_EVERY) {
  test("an install from git without scripts says what to do, and that works", { timeout: SLOW }, async () => {
    const { world, npm } = userWith(process.execPath);
    world.write({ "../.npmrc": `${world.read("../.npmrc")}ignore-scripts=true\n` });
    await npm(`install git+file://${shared}/cordon.git`);
    const { code, stderr } = await world.exec(["cordon", "--version"]);
    expect([code, stderr]).toEqual([125, expect.stringMatching(/Uninstall it.* --ignore-scripts=false/)]);
    await npm("uninstall cordon");
    await npm(`install --ignore-scripts=false git+file://${shared}/cordon.git`);
    expect(await world.host("cordon run echo ran")).toBe("ran");
  });
}
