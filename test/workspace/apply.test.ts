import { statSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { applyChanges } from "../../src/workspace/apply.ts";
import { changeState } from "../../src/workspace/state.ts";
import { undoApply } from "../../src/workspace/undo.ts";
import { TEN_LINES, World } from "./world.ts";

describe("a file that the person also changed", () => {
  test.each(["during", "after"])("%s the run is merged if the edits do not overlap", async (when) => {
    const world = new World({ a: TEN_LINES });
    const run = await world.start();
    run.sh("sed -i s/^1$/one/ a; chmod +x a");
    if (when === "after") await run.export();
    world.sh("sed -i s/^10$/ten/ a");
    const mine = world.tree();
    expect((await run.apply()).merged).toEqual(["a"]);
    expect(world.sh("test -x a; sed -n '1p;$p' a")).toBe("one\nten");
    await undoApply(run.folder);
    expect(world.tree()).toEqual(mine);
  });

  test.each([
    ["the same line", "echo mine > a", "echo theirs > a"],
    ["a deletion on the host", "rm a", "echo theirs > a"],
    ["a deletion inside", "echo mine > a", "rm a"],
    ["a file that git has no base for", "echo 11 >> untracked", "sed -i 1d untracked"],
    ["a new file on both sides", "echo mine > new", "echo theirs > new"],
    ["binary content", "printf '\\0mine' > a", "printf '\\0theirs' > a"],
  ])("stops the whole apply for %s", async (_, mine, theirs) => {
    const world = new World({ a: "1\n" });
    world.write({ untracked: TEN_LINES });
    const run = await world.start();
    run.sh(`${theirs}; touch other`);
    world.sh(mine);
    const before = world.tree();
    await expect(run.apply()).rejects.toMatchObject({
      exitCode: 1,
      message: expect.stringMatching(/ (a|untracked|new): /),
    });
    expect(world.tree()).toEqual(before);
  });

  test("gets markers on request, and the rest is applied", async () => {
    const world = new World({ a: "1\n" });
    const run = await world.start();
    run.sh("echo theirs > a; touch other");
    world.sh("echo mine > a");
    expect((await run.apply({ conflicts: true })).paths).toEqual(["a", "other"]);
    expect(world.read("a")).toBe("<<<<<<< host\nmine\n=======\ntheirs\n>>>>>>> sandbox\n");
  });

  test("is left alone if the sandbox only touched it", async () => {
    const world = new World({ a: "1\n" });
    const run = await world.start();
    run.sh("touch a");
    world.sh("echo mine > a");
    expect((await run.apply()).paths).toEqual([]);
  });

  test("at the last moment is not overwritten", async () => {
    const world = new World({ a: "1", z: "1" });
    const run = await world.start();
    run.write({ a: "2", z: "2" });
    await expect(run.apply({ beforeEffect: async () => world.write({ z: "mine" }) })).rejects.toThrow(/z changed/);
    expect(world.tree()).toEqual({ a: "644 1", z: "644 mine" });
  });
});

describe("apply", () => {
  test("on a live run brings only what is new each time", async () => {
    const world = new World({ a: "1\n" });
    const run = await world.start();
    run.sh("echo 2 > a; touch b");
    await run.apply();
    run.sh("echo 1 > a; rm b");
    expect(await run.export()).toMatchObject({ added: 0, modified: 1, deleted: 1 });
    await run.apply();
    expect(world.tree()).toEqual({ a: "644 1\n" });
    await undoApply(run.folder);
    expect(world.tree()).toEqual({ a: "644 2\n", b: "644 " });
  });

  test("follows no link that the host has in place of a folder", async () => {
    const world = new World({ "d/a": "1" });
    const run = await world.start();
    run.write({ "d/a": "2", "d/new": "2" });
    await run.export();
    world.sh("mv d ../outside; ln -s ../outside d");
    await expect(applyChanges(run.folder)).rejects.toThrow(/a link or a file in place of its folder/);
    await applyChanges(run.folder, { conflicts: true });
    expect(world.sh("cat ../outside/*")).toBe("1");
  });

  test("replaces a link that the sandbox replaced, without writing through it", async () => {
    const world = new World({ "../outside/a": "canary" });
    world.sh("ln -s ../outside d; ln -s ../outside/a f");
    const run = await world.start();
    run.sh("rm d f; mkdir d; echo 2 > d/a; echo 2 > f");
    await run.apply();
    expect([world.tree(), world.read("../outside/a")]).toEqual([run.tree(), "canary"]);
  });

  test("sets no setuid bit, and makes nothing writable by everyone", async () => {
    const world = new World();
    const run = await world.start();
    run.sh("touch a; chmod 6777 a");
    await run.apply();
    expect(world.tree()).toEqual({ a: "775 " });
    run.sh("rm a");
    expect((await run.apply()).paths).toEqual(["a"]);
  });

  test("refuses a hidden file even by name, and takes it once it is shown", async () => {
    const world = new World({ ".env": "canary" });
    const run = await world.start();
    run.write({ ".env": "theirs" });
    await expect(run.apply({ paths: [".env"] })).rejects.toThrow(/was hidden/);
    expect((await run.apply()).skipped).toMatchObject([{ path: ".env" }]);
    expect([world.read(".env"), String(await run.patch())]).toEqual(["canary", ""]);
    const shown = await world.start({ show: [".env"] });
    shown.write({ ".env": "theirs" });
    expect((await shown.apply()).paths).toEqual([".env"]);
  });

  test("deletes a folder without its hidden files, its repositories, or what the sandbox never saw", async () => {
    const world = new World({ "d/old": "x", "d/sub/.env": "x", "d/gone/file": "x" });
    world.sh("git init -q d/repo");
    const run = await world.start();
    run.sh("rm -rf d");
    world.write({ "d/during": "x" });
    await run.export();
    world.write({ "d/after": "x" });
    await applyChanges(run.folder);
    expect(world.sh("ls -A d d/repo d/sub | xargs")).toBe("d: after during repo sub d/repo: .git d/sub: .env");
  });

  test("holds each protected file back until it is named", async () => {
    const world = new World({ "scripts/hook": "1", "scripts/env": "1" });
    world.sh(
      "git config core.hooksPath hooks; mkdir hooks; ln -s ../scripts/hook hooks/pre-push; ln -s scripts/env .envrc",
    );
    const run = await world.start({ protect: ["deploy/**"] });
    const guarded = [
      ...[
        ".VSCode/tasks.json",
        ".claude/settings.json",
        ".github/workflows/ci.yml",
        ".gitmodules",
        ".husky/pre-commit",
      ],
      ...["bare/HEAD", "bare/config", "cordon.yaml", "deploy/run", "hooks/pre-commit", "scripts/env", "scripts/hook"],
      "src/.envrc",
    ];
    run.write(Object.fromEntries([...guarded, "src/plain"].map((path) => [path, "2"])));
    const result = await run.apply({ paths: ["", "src"] });
    expect([result.paths, result.held.protected]).toEqual([["src/plain"], guarded]);
    expect(world.tree()).not.toHaveProperty([".github"]);
    expect((await run.apply({ paths: [".github/workflows"] })).paths).toEqual([".github/workflows/ci.yml"]);
    await run.apply({ paths: guarded.filter((path) => !path.startsWith(".github")) });
    expect(changeState(run.folder)).toBe("applied");
    expect(world.tree()).toEqual(run.tree());
  });

  test("holds back a link through which a protected path would lead", async () => {
    const run = await new World().start();
    run.sh("mkdir -p plain/workflows; touch plain/workflows/ci.yml; ln -s plain .github; ln -s plain other");
    expect((await run.apply()).held.protected).toEqual([".github"]);
  });

  test("takes git-ignored files only by name, and says when to reinstall", async () => {
    const world = new World({ ".gitignore": "node_modules\n" });
    const run = await world.start();
    run.write({ "package.json": "{}", "node_modules/a/package.json": "{}" });
    expect(await run.apply({ paths: [""] })).toMatchObject({ paths: ["package.json"], reinstall: ["package.json"] });
    expect(await run.apply({ paths: ["node_modules"] })).toMatchObject({ reinstall: [] });
    expect(world.tree()).toEqual(run.tree());
    await expect(run.apply({ paths: ["typo"] })).rejects.toThrow(/no unapplied change/);
  });

  test("does nothing that it cannot record, and never runs twice at once", async () => {
    const world = new World();
    const run = await world.start();
    run.write({ a: "x" });
    await expect(run.apply({ beforeEffect: () => Promise.reject(new Error("no record")) })).rejects.toThrow(
      "no record",
    );
    expect(world.tree()).toEqual({});
    const both = await Promise.all([applyChanges(run.folder), applyChanges(run.folder)]);
    expect(both.map(({ paths }) => paths)).toEqual([["a"], []]);
  });

  test("leaves files and git's own with the project's owner", async () => {
    const world = new World({ a: "1" });
    const run = await world.start();
    run.sh("mkdir d; touch d/b; git checkout -qb x/y; git add -A; git commit -qm second");
    if (process.getuid?.() === 0) world.sh("chown -R 4321:4321 .");
    expect((await run.apply()).commits).toBe(1);
    expect(world.sh(`find . ! -uid ${statSync(world.root).uid}`)).toBe("");
  });
});

test("undo refuses to lose an edit made since, and keeps a file added since", async () => {
  const world = new World({ a: "1" });
  const run = await world.start();
  await expect(undoApply(run.folder)).rejects.toThrow(/nothing to undo/);
  run.write({ a: "2", "d/b": "2" });
  await run.apply();
  world.write({ a: "mine", "d/mine": "x" });
  await expect(undoApply(run.folder)).rejects.toMatchObject({
    exitCode: 1,
    message: expect.stringContaining("a changed"),
  });
  expect(world.read("d/b")).toBe("2");
  world.write({ a: "2" });
  await undoApply(run.folder);
  expect(world.tree()).toEqual({ a: "644 1", d: "folder", "d/mine": "644 x" });
});
