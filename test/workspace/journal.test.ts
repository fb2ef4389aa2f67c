import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { withProject } from "../../src/workspace/apply/journal.ts";
import { applyChanges } from "../../src/workspace/apply.ts";
import { DataFile } from "../../src/workspace/changes/data-file.ts";
import { HostTree } from "../../src/workspace/changes/host-tree.ts";
import { recoverApplies } from "../../src/workspace/recover.ts";
import { changeState } from "../../src/workspace/state.ts";
import { World } from "./world.ts";

function buildProcess(world: World): string {
  const outfile = `${world.base}/apply.cjs`;
  const entryPoints = [`${import.meta.dirname}/apply-process.ts`];
  buildSync({ entryPoints, outfile, bundle: true, platform: "node", format: "cjs" });
  return outfile;
}

function runUntil(script: string, action: string, folder: string, rename: number): "killed" | "ended" {
  return spawnSync(process.execPath, [script, action, folder, String(rename)], { env: {} }).signal ? "killed" : "ended";
}

test.each(["apply", "undo"])("an %s that is killed at any step is rolled back or finished", async (action) => {
  const world = new World({ edit: "1", "gone/file": "x" });
  const state = (): unknown => [world.tree(), world.sh("git log --format=%s; git status -s")];
  const run = await world.start();
  run.sh("echo 2 > edit; rm -r gone; touch gone; git add -A; git commit -qm second");
  await run.export();
  if (action === "undo") await applyChanges(run.folder);
  const [script, before, stateBefore] = [buildProcess(world), state(), changeState(run.folder)];
  let rename = 1;
  for (; changeState(run.folder) === stateBefore; rename++) {
    expect(state()).toEqual(before);
    expect(runUntil(script, action, run.folder, rename)).toBe("killed");
    const notes = await recoverApplies(world.host.stateDir);
    const outcome = changeState(run.folder) === stateBefore ? "rolled back" : "finished";
    expect(notes).toEqual(rename === 1 ? [] : [expect.stringContaining(outcome)]);
    expect(readdirSync(`${world.host.stateDir}/applies`)).toEqual([]);
  }
  expect(rename).toBeGreaterThan(8);
  expect(world.sh("git status -s; git log --format=%s; ls -A")).toBe(
    `${action === "apply" ? "second\n" : ""}first\n.git\nedit\ngone`,
  );
});

test("an edit made between a kill and the next command survives, and so does the original", async () => {
  const world = new World({ a: "original", b: "1" }, { git: false });
  const run = await world.start();
  run.write({ a: "theirs", b: "2" });
  await run.export();
  runUntil(buildProcess(world), "apply", run.folder, 5);
  expect(world.read("a")).toBe("theirs");
  world.write({ a: "mine" });
  expect((await recoverApplies(world.host.stateDir)).join()).toContain("a was edited since");
  expect(Object.values(world.tree())).toEqual(["644 mine", "644 1", "644 original"]);
});

test.each([
  ["512k", /no space left.*\nold$/s],
  ["8m", /^new$/],
])("on a disk of %s, a large apply happens whole or not at all", async (size, outcome) => {
  const world = new World({ a: "old" }, { git: false });
  const run = await world.start();
  run.write({ a: "new", big: randomBytes(1 << 20) });
  await run.export();
  // The small disk exists only in a mount namespace that ends with the command.
  const script = `mount -t tmpfs -o size=${size} tmpfs "$PWD"; cd "$PWD"; printf old > a
    "${process.execPath}" "${buildProcess(world)}" apply "${run.folder}"; test -z "$(ls -A | grep cordon)"; cat a`;
  expect(world.sh("unshare --map-root-user --mount sh -e", Buffer.from(script))).toMatch(outcome);
});

test("a full disk is named, and the project is said to be as it was only while that is known", async () => {
  const world = new World({ a: "1" }, { git: false });
  const run = await world.start();
  const noRoom = new Error("ENOSPC: no space left on device, write");
  const fail = (error: Error) => () => {
    throw error;
  };
  const errorOf = (work) => withProject(run.folder, world.root, async (commit) => work(commit)).catch((error) => error);
  const [data, host] = [new DataFile(`${world.base}/data`), new HostTree(world.root)];
  const nothing = { action: "apply", steps: [], git: [], ledger: { applies: [] }, data, host, searchPath: "" };
  const remedy = expect.stringMatching(/^The disk that holds \/.+ is full\. Free some space, then try again\.$/);

  const before = await errorOf(fail(noRoom));
  expect(before).toMatchObject({ message: `The project is as it was: ${noRoom.message}`, remedy });
  const during = await errorOf((commit) => commit({ ...nothing, installObjects: fail(noRoom) }));
  expect(during).toMatchObject({ message: `Cannot apply, and the project is as it was: ${noRoom.message}`, remedy });
  const after = await errorOf((commit) => [commit(nothing), fail(noRoom)()]);
  expect(after).toMatchObject({ message: noRoom.message, remedy });
  const other = new Error("git update-ref failed: the ref is locked");
  expect(await errorOf(fail(other))).toBe(other);
});
