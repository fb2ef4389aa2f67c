// The system, the processor and Node's version are faked here: none of this has run on macOS, Windows or arm64.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, test } from "vitest";
import { VERSION } from "../../src/core/version.ts";
import { ONE_USER, World } from "../e2e/world.ts";

const SDK = `const { Sandbox } = await import(process.argv[1]);
  console.log(await Sandbox.create().then(() => "started", (error) => error.code + " " + error.message));`;

function faking(script: string) {
  const world = new World(ONE_USER, { "../fake.cjs": script });
  world.env.NODE_OPTIONS = `--require ${world.path("../fake.cjs")}`;
  const entry = join(inject("installation"), "dist/sdk/index.js");
  return { world, sdk: async () => (await world.exec(["node", "--input-type=module", "-e", SDK, entry])).stdout };
}

test.each([
  ["darwin", "macOS"],
  ["win32", "Windows"],
])("on %s, help works, and all else names the ways that do", async (platform, name) => {
  const { world, sdk } = faking(`Object.defineProperty(process, "platform", { value: "${platform}" });
    if (process.platform === "win32") for (const id of ["getuid", "geteuid", "getgid"]) delete process[id];`);
  const ways = /Linux VM[\s\S]*WSL2[\s\S]*remote server/;
  const refused = await world.run("touch ran");
  expect(refused).toMatchObject({ code: 125, stdout: "", stderr: expect.stringMatching(ways) });
  expect(refused.stderr).toContain(`this is ${name}`);
  expect(await sdk()).toMatch(ways);
  expect((await world.ok("--version")).stdout).toBe(`${VERSION}\n`);
  expect((await world.ok("--help")).stdout).toContain("Start here:");
  expect((await world.ok("run", "ls", "--help")).stdout).toContain("Usage: cordon run");
  expect(world.has(world.state)).toBe(false);
});

test.each(["18.20.4", "20.10.0"])("Node %s is told which Node is needed", async (version) => {
  const { world, sdk } = faking(`Object.defineProperty(process.versions, "node", { value: "${version}" });`);
  const message = `needs Node 20.11 or later, and this is ${version}`;
  expect(await world.run("true")).toMatchObject({ code: 125, stderr: expect.stringContaining(message) });
  expect(await sdk()).toContain(message);
});

test("a processor with no prebuilt launcher is told to get a compiler", async () => {
  const { world } = faking('Object.defineProperty(process, "arch", { value: "riscv64" });');
  expect(await world.run("true", [], { env: { CC: "no-such-compiler" } })).toMatchObject({
    code: 125,
    stderr: expect.stringMatching(/no prebuilt launcher for riscv64[\s\S]*apt install gcc/),
  });
});

test("an install from git that npm never built says how to repeat it", async () => {
  const world = new World(ONE_USER);
  cpSync(join(inject("installation"), "bin"), join(world.root, "unbuilt/bin"), { recursive: true });
  world.bin = join(world.root, "unbuilt/bin/cordon");
  expect(await world.run("true")).toMatchObject({
    code: 125,
    stderr: expect.stringContaining("--ignore-scripts=false"),
  });
});
