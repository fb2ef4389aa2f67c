import { randomBytes } from "node:crypto";
import { readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { tryLock } from "../../src/core/lock.ts";
import type { StagedFiles, TreeEntry } from "../../src/core/tree.ts";
import { applyChanges } from "../../src/workspace/apply.ts";
import { diffText } from "../../src/workspace/diff/lines.ts";
import { exportChanges } from "../../src/workspace/export.ts";
import { restoreChanges } from "../../src/workspace/restore.ts";
import { changeState, dropStagedFiles } from "../../src/workspace/state.ts";
import { changesPath } from "../../src/workspace/stored.ts";
import { undoApply } from "../../src/workspace/undo.ts";
import { each } from "./stand-in.ts";
import { type Run, TEN_LINES, World } from "./world.ts";

const file = (path: string, size: number = 1): TreeEntry => {
  return { kind: "file", path, mode: 0o644, size, mtimeMs: 0, content: each([Buffer.from("x")]) };
};
const folder = (path: string): TreeEntry => ({ kind: "directory", path, mode: 0o755, opaque: true });
const exporting = (run: Run, entries: TreeEntry[]): StagedFiles => ({
  exportTree: (name) => each(name === "project" ? entries : []),
  importTree: (name, imported) => run.files.importTree(name, imported),
  runTool: (argv, options) => run.files.runTool(argv, options),
});

async function everyKindOfChange(): Promise<[World, Run]> {
  const world = new World({
    ...{ edit: TEN_LINES, gone: "x", "old/deep/file": "x", "run me": "x", "to-link": "x", "to-folder": "x" },
    ...{ "to-file/a": "x", image: Buffer.of(0, 1, 2), "was empty": "", emptied: "x\n", crlf: "a\r\nb\r\n" },
  });
  world.sh("ln -s edit link");
  const run = await world.start();
  run.sh(`sed -i 's/^2$/two/;s/^10$/ten/' edit; rm -r gone old to-* link 'was empty'; chmod +x 'run me'
    ln -s edit to-link; ln -s /nowhere link; echo x > to-file; : > emptied`);
  run.write({ image: randomBytes(3 << 19).fill(0, 0, 1), "to-folder/a": "x", "new/empty file": "", crlf: "a\r\nc" });
  run.write({ 'odd "name"\n\t\\': "x", "é *": "x\n", "caf\udce9": Buffer.of(0xe9, 10), "ends ": "x", "-dash": "x" });
  return [world, run];
}

describe("a diff", () => {
  test("is a patch that git applies and reverses, for every kind of change", async () => {
    const [world, run] = await everyKindOfChange();
    const before = world.tree();
    await run.export();
    expect(world.tree()).toEqual(before);
    world.sh("git apply", await run.patch());
    expect(world.tree()).toEqual(run.tree());
    world.sh("git apply -R --exclude='to-*'", await run.patch());
    expect(world.tree()).toMatchObject({ image: before.image, edit: before.edit, gone: before.gone });
  });

  test("has hunks that git applies, whatever the two texts are", () => {
    const world = new World({}, { git: false });
    const text = fc.string({ unit: fc.constantFrom("a\n", "a\n", "a\n", "b\n", "\n", "c", "\r"), size: "medium" });
    fc.assert(
      fc.property(text, text, (before, after) => {
        fc.pre(before !== after);
        world.write({ f: before });
        world.sh("git apply", Buffer.from(`--- a/f\n+++ b/f\n${diffText(before, after).hunks}`));
        expect(world.read("f")).toBe(after);
      }),
      { numRuns: 40 },
    );
  });

  test("counts git-ignored files apart, unless git tracks them", async () => {
    const world = new World({ "dist/kept": "x" });
    world.write({ ".gitignore": "dist\n*.log\n!wanted.log\n" });
    const run = await world.start();
    run.write({ "dist/kept": "y", "dist/out": "x", "a.log": "", "wanted.log": "", "forced.log": "" });
    run.write({ "venv/.gitignore": "*\n", "venv/bin/tool": "x" });
    run.sh("git add -f forced.log");
    expect(await run.export()).toMatchObject({ added: 2, modified: 1, ignored: 4 });
    expect(String(await run.patch())).not.toContain("dist/out");
    expect(String(await run.patch({ ignored: true }))).toContain("dist/out");
    expect((await run.apply()).paths).toEqual(["dist/kept", "forced.log", "wanted.log"]);
    expect(world.tree()).not.toHaveProperty("venv");
  });

  test("still prints once the staged files are dropped, while apply and undo say why they cannot work", async () => {
    const run = await new World({ a: "1\n" }).start();
    expect(changeState(run.folder)).toBe("none");
    run.write({ a: "2\n" });
    await run.export();
    expect(changeState(run.folder)).toBe("staged");
    const patch = await run.patch();
    await run.apply();
    expect([changeState(run.folder), (await run.patch()).length]).toEqual(["applied", 0]);
    await dropStagedFiles(run.folder);
    await dropStagedFiles(run.folder);
    expect([changeState(run.folder), await run.patch()]).toEqual(["none", patch]);
    await expect(undoApply(run.folder)).rejects.toThrow(/no staged files/);
    await expect(applyChanges(run.folder)).rejects.toThrow(/no staged files/);
  });
});

describe("an export", () => {
  test("finds no change in a touched file or a refreshed index, and runs no tool", async () => {
    const run = await new World({ a: "x" }).start();
    run.sh("touch a; git status");
    expect(await run.export()).toMatchObject({ added: 0, modified: 0, deleted: 0, commits: 0, skipped: [] });
    expect([changeState(run.folder), run.files.toolRuns]).toEqual(["unchanged", 0]);
  });

  test("does not grow when it is repeated", async () => {
    const run = await new World().start();
    run.write({ big: randomBytes(3 << 20), small: "x" });
    const stored = (): number[] => [
      readdirSync(`${run.folder}/changes`).length,
      statSync(`${run.folder}/changes/data`).size,
    ];
    await run.export();
    const first = stored();
    await Promise.all([run.export(), run.export()]);
    expect(stored()).toEqual(first);
  });

  test("leaves out paths that escape, lie below a link, or could be taken for .git", async () => {
    const world = new World();
    const run = await world.start();
    const lookAlikes = [".GIT", ".git.", "git~1", ".g\u200cit", "a/.git"];
    const bad = ["../out", "/out", "a/../../out", "link/out", "no-folder/file", ...lookAlikes];
    const link: TreeEntry = { kind: "symlink", path: "link", target: ".." };
    const entries = [folder("a"), link, file("a/good"), ...bad.map((path) => file(path))];
    const { skipped } = await exportChanges(run.folder, exporting(run, entries));
    expect(skipped.map(({ path }) => path)).toEqual(bad);
    await applyChanges(run.folder);
    expect(world.sh("find .. -name .git -prune -o -type f -print; ls -A a")).toBe("../my project/a/good\ngood");
  });

  test("that is damaged leaves the one before it in place", async () => {
    const run = await new World().start();
    await exportChanges(run.folder, exporting(run, [file("a")]));
    await expect(exportChanges(run.folder, exporting(run, [file("b", 5)]))).rejects.toThrow(/wrong length/);
    expect((await applyChanges(run.folder)).paths).toEqual(["a"]);
  });

  test("takes a folder that was made anew to have lost what the host has in it", async () => {
    const run = await new World({ "d/old": "x", "d/same": "x" }).start();
    const summary = await exportChanges(run.folder, exporting(run, [folder("d"), file("d/same")]));
    expect(summary).toMatchObject({ added: 0, modified: 0, deleted: 1 });
  });

  test("from a newer Cordon is refused", async () => {
    const run = await new World().start();
    writeFileSync(`${run.folder}/changes/index.json`, '{"version":2}');
    expect(() => changeState(run.folder)).toThrow(/format 2/);
  });
});

test("apply and undo carry every kind of change there and back, and it can be applied again", async () => {
  const [world, run] = await everyKindOfChange();
  run.sh("mkdir -p empty/folder");
  const before = world.tree();
  await run.apply();
  expect(world.tree()).toEqual(run.tree());
  await run.export();
  await undoApply(run.folder);
  expect(world.tree()).toEqual(before);
  await run.apply();
  expect(world.tree()).toEqual(run.tree());
});

describe("a run that continues another", () => {
  test("has its files, ignored files, HOME, index and commits, and applies the whole chain", async () => {
    const world = new World({ ".gitignore": "dist\n", a: "1\n", "gone/file": "x" });
    const first = await world.start();
    first.sh(
      "echo 2 > a; git commit -qam second; rm -r gone; mkdir dist; echo x > dist/out; touch s ~/note; git add s",
    );
    await first.export();
    const second = await world.start({ from: first });
    expect(second.tree()).toEqual(first.tree());
    expect(second.sh("ls ~; git status -s; git log --format=%s")).toBe("note\n D gone/file\nA  s\nsecond\nfirst");
    second.sh("git add -A; git commit -qm third");
    expect(await second.export()).toMatchObject({ added: 1, modified: 1, deleted: 1, ignored: 1, commits: 2 });
    await second.apply();
    expect(world.sh("git status -s; git log --format=%s")).toBe("third\nsecond\nfirst");
  });

  test("is refused if that one is removed while it waits for its turn", async () => {
    const world = new World({ a: "1" }, { git: false });
    const [first, second] = [await world.start(), await world.start()];
    first.write({ a: "2" });
    await first.export();
    expect(tryLock(changesPath(first.folder, "lock"))).toBe(true);
    const waiting = restoreChanges(first.folder, second.folder, second.files);
    rmSync(changesPath(first.folder), { recursive: true });
    await expect(waiting).rejects.toThrow("`prune` or `rm` removed them");
  });

  test("neither repeats nor fights what was applied before it began", async () => {
    const world = new World({ a: "1\n" });
    const first = await world.start();
    first.sh("echo 2 > a; git commit -qam second");
    await first.apply();
    world.sh("echo 3 > a; git commit -qam mine");
    const second = await world.start({ from: first });
    expect(second.sh("cat a; git status -s; git log -1 --format=%s")).toBe("3\nmine");
    await second.export();
    expect(changeState(second.folder)).toBe("unchanged");
  });

  test("applies cleanly on top of the earlier run, if that was applied after it began", async () => {
    const world = new World({ a: "1\n" });
    const first = await world.start();
    first.sh("echo 2 > a; git commit -qam second");
    await first.export();
    const second = await world.start({ from: first });
    second.sh("echo 3 > a; git commit -qam third");
    await first.apply();
    await second.apply();
    expect(world.sh("cat a; git status -s; git log --format=%s")).toBe("3\nthird\nsecond\nfirst");
  });

  test("deletes nothing and leaves the earlier run staged, if it was cut off before it had the files", async () => {
    const world = new World({ a: "1\n" });
    const first = await world.start();
    first.write({ a: "2\n", added: "x" });
    await first.export();
    const second = await world.start();
    second.files.importTree = () => Promise.reject(new Error("cut off"));
    await expect(restoreChanges(first.folder, second.folder, second.files)).rejects.toThrow("cut off");
    second.write({ other: "x" });
    await second.apply();
    expect(world.read("a")).toBe("1\n");
    expect(await first.export()).toMatchObject({ added: 1, modified: 1 });
  });

  test("keeps what the person did between the two runs", async () => {
    const world = new World({ a: TEN_LINES, "d/old": "x" });
    const first = await world.start();
    first.sh("sed -i s/^1$/one/ a; rm -r d");
    await first.export();
    world.sh("sed -i s/^10$/ten/ a; echo mine > d/new");
    await (await world.start({ from: first })).apply();
    expect(world.sh("sed -n '1p;$p' a; ls d")).toBe("one\nten\nnew");
  });
});
