import { basename } from "node:path";
import { Command } from "commander";
import { expect, onTestFinished, test, vi } from "vitest";
import { registerChangeCommands } from "../../src/cli/commands/changes.ts";
import { forTerminal } from "../../src/cli/commands/changes-diff.ts";
import * as output from "../../src/cli/output.ts";
import { printable } from "../../src/core/text.ts";
import { extendRecord } from "../../src/run/extend-record.ts";
import { each } from "./stand-in.ts";
import { World } from "./world.ts";

// These runs have no supervisor and no record.
vi.mock("../../src/run/refresh.ts", () => ({ refreshChanges: async () => {}, refreshPatch: async () => [] }));
vi.mock("../../src/run/extend-record.ts", () => ({ extendRecord: vi.fn() }));

async function cordon(world: World, args: string[], folder: string = ""): Promise<{ out: string; said: string }> {
  const out = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  const said = vi.spyOn(output, "say").mockReturnValue();
  const program = new Command().enablePositionalOptions().exitOverride();
  registerChangeCommands(program, { ...world.host, cwd: `${world.root}/${folder}` });
  try {
    await program.parseAsync(args, { from: "user" });
    const lines = said.mock.calls.flat().map((line) => `cordon: ${printable(line)}\n`);
    return { out: out.mock.calls.map(([chunk]) => String(chunk)).join(""), said: lines.join("") };
  } finally {
    vi.restoreAllMocks();
  }
}

test("diff prints a patch with its bytes unchanged, a listing with names escaped, or JSON", async () => {
  const world = new World({ a: "1\n" });
  const run = await world.start();
  run.write({ a: "\x1b[2J\n", "b\x1b": "x\n" });
  await run.export();
  expect((await cordon(world, ["diff"])).out).toBe(String(await run.patch()));
  expect((await cordon(world, ["diff", "--stat"])).out).toBe(
    "modified a     | +1 -1\nadded    b\\x1b | +1 -0\n2 files changed, 2 insertions(+), 1 deletion(-)\n",
  );
  const { out } = await cordon(world, ["diff", basename(run.folder), "--json", "--", "a"]);
  expect(JSON.parse(out)).toMatchObject([{ id: "a", status: "modified", insertions: 1 }]);
});

test("a patch on a terminal has its control characters escaped", async () => {
  const { value } = await forTerminal(each([Buffer.from("+\té\x1b[2J\r\n")])).next();
  expect(value).toBe("+\té\\x1b[2J\\x0d\n");
});

test("apply says what it held back, takes paths from the current folder, and is recorded with undo", async () => {
  const world = new World({ "src/a": "1" });
  const run = await world.start();
  run.write({ "src/a": "2", ".envrc": "x" });
  await run.export();
  expect((await cordon(world, ["apply"], "src")).said).toContain(`cordon apply ${basename(run.folder)} -- ../.envrc`);
  await cordon(world, ["apply", "--", "../.envrc"], "src");
  expect(world.tree()).toEqual(run.tree());
  expect((await cordon(world, ["undo"])).said).toContain("1 earlier apply");
  expect(vi.mocked(extendRecord).mock.calls.map(([, , event]) => event)).toMatchObject([
    { type: "workspace.apply", paths: ["src/a"] },
    { type: "workspace.apply", paths: [".envrc"] },
    { type: "workspace.undo", paths: [".envrc"], user: "user" },
  ]);
  await expect(cordon(world, ["apply", "--", "../outside"])).rejects.toThrow(/not a path in the project/);
  await expect(cordon(world, ["apply", "run", "src/a"])).rejects.toThrow(/takes one run/);
});

test("apply exits 1 when it leaves conflict markers", async () => {
  const world = new World({ a: "1\n" });
  const run = await world.start();
  run.write({ a: "theirs\n" });
  await run.export();
  world.write({ a: "mine\n" });
  onTestFinished(() => {
    process.exitCode = undefined;
  });
  expect((await cordon(world, ["apply", "--conflicts"])).said).toContain("Conflict in a");
  expect(process.exitCode).toBe(1);
});
