import { basename } from "node:path";
import { expect, test } from "vitest";
import { isUnusedRepository } from "../../src/workspace/apply/git-update.ts";
import type { GitUpdate } from "../../src/workspace/changes/ledger.ts";
import { changeState } from "../../src/workspace/state.ts";
import { undoApply } from "../../src/workspace/undo.ts";
import { TEN_LINES, World } from "./world.ts";

const STATE = "git for-each-ref; git rev-parse --symbolic-full-name HEAD; git rev-parse HEAD; git status -s";

test.each([
  ["a commit, with more work left uncommitted", "echo 3 > a; git commit -qam third; echo 4 > a; touch new"],
  ["a new branch that is checked out", "git checkout -qb agent/fix; git mv d e; git commit -qm move"],
  [
    "a commit on a branch that is not",
    "git checkout -q old; touch b; git add b; git commit -qm b; git checkout -q main",
  ],
  ["an amended commit", "echo 3 > a; git commit -qa --amend -m amended"],
  ["a reset", "git reset -q --hard HEAD~"],
  ["a renamed branch", "git branch -m old old/name; git branch -m trunk"],
  ["tags", "git tag light; git tag -a v1 -m v1; git pack-refs --all"],
  ["a detached HEAD", "git checkout -q --detach; git commit -q --allow-empty -m loose"],
])("%s arrives as it was inside, and undo takes it away", async (_, script) => {
  const world = new World({ a: "1\n", "d/file": "x" });
  const before = world.sh(`git branch old; echo 2 > a; git commit -qam second; ${STATE}`);
  const run = await world.start();
  const inside = run.sh(`${script}; ${STATE}`);
  await run.apply();
  expect(world.sh(`git fsck --no-dangling; ${STATE}`)).toBe(inside);
  await run.export();
  expect(changeState(run.folder)).toBe("applied");
  await undoApply(run.folder);
  expect(world.sh(STATE)).toBe(before);
});

test("a repository that was first made inside arrives without its hooks, and undo removes it", async () => {
  const world = new World({ a: "1" }, { git: false });
  const run = await world.start();
  const inside = run.sh(`git init -qb trunk; git add -A; git commit -qm first; touch .git/hooks/pre-push; ${STATE}`);
  expect(await run.export()).toMatchObject({
    commits: 1,
    branches: ["trunk"],
    skipped: [{ path: ".git/hooks/pre-push" }],
  });
  await run.apply();
  expect([world.sh(STATE), world.read(".git/hooks/pre-push")]).toEqual([inside, undefined]);
  await undoApply(run.folder);
  expect(world.sh("ls -A")).toBe("a");
});

test("undo keeps a repository that the apply made, if git cannot say whether it is in use", async () => {
  const world = new World({ a: "1" }, { git: false });
  const run = await world.start();
  run.sh("git init -q; git add -A; git commit -qm first");
  await run.apply();
  world.sh(`git branch mine $(git commit-tree -m "my own" HEAD^{tree}); echo ${"1".repeat(40)} > .git/refs/heads/lost`);
  await undoApply(run.folder);
  expect(world.sh("git log --format=%s mine")).toBe("my own");
});

test("half a repository that has no object yet counts as unused, so that a failed apply can be tried again", () => {
  const world = new World({ ".git/HEAD": "" }, { git: false });
  const gitDir = `${world.root}/.git`;
  const update = { repository: { workTree: world.root, gitDir, commonDir: gitDir }, objectFormat: "sha1" } as GitUpdate;
  world.sh("mkdir -p .git/objects/pack");
  expect(isUnusedRepository(update, world.env.PATH)).toBe(true);
  world.write({ ".git/objects/pack/pack-1.pack": "x" });
  expect(isUnusedRepository(update, world.env.PATH)).toBe(false);
});

test("commits arrive from a linked worktree, but not onto a branch that another has checked out", async () => {
  const world = new World({ a: "1" });
  const main = world.sh("git worktree add -q ../linked; git rev-parse main");
  world.root = `${world.base}/host/linked`;
  const run = await world.start();
  const head = run.sh("echo 2 > a; git commit -qam second; git update-ref refs/heads/main HEAD; git rev-parse HEAD");
  await run.apply();
  expect(world.sh("git status -s; git rev-parse HEAD main")).toBe(`${head}\n${main}`);
});

test("commits arrive in a submodule, from its parent or from within", async () => {
  const world = new World({ "../library/a": "1" });
  world.sh(`(cd ../library; git init -q; git add a; git commit -qm library)
    git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm submodule`);
  const run = await world.start();
  const both = `${STATE}; cd lib; ${STATE}`;
  const inside = run.sh(`echo 2 > lib/a; git -C lib commit -qam inner; git commit -qam outer; ${both}`);
  expect((await run.apply()).commits).toBe(2);
  expect(world.sh(both)).toBe(inside);
  world.root += "/lib";
  const within = await world.start();
  within.sh("git commit -q --allow-empty -m within");
  await within.apply();
  expect(world.sh("git log -1 --format=%s")).toBe("within");
});

test("a branch that moved on the host is kept, and the sandbox's commits land beside it", async () => {
  const world = new World({ a: "1" });
  const run = await world.start();
  const theirs = run.sh("echo 2 > a; git commit -qam theirs; git rev-parse HEAD");
  const mine = world.sh("touch b; git add b; git commit -qm mine; git rev-parse HEAD");
  expect((await run.apply()).notes.join()).toContain("main has moved on the host");
  expect(world.sh(`git rev-parse HEAD cordon/${basename(run.folder)}/main`)).toBe(`${mine}\n${theirs}`);
});

test("what the person has staged is not lost", async () => {
  const world = new World({ a: "1\n", b: "1\n", c: "1\n" });
  world.sh("echo staged > a; git add a");
  const run = await world.start();
  run.sh("echo 2 > a; echo 2 > c; git commit -qam second");
  await run.export();
  world.sh("echo staged > b; echo only-in-index > c; git add b c; echo 1 > c");
  await run.apply();
  expect(world.sh("git show :a :b :c")).toBe("2\nstaged\nonly-in-index");
});

test("a live run's commits arrive in turn", async () => {
  const world = new World({ a: TEN_LINES });
  const run = await world.start();
  for (const step of [
    "sed -i 1d a; git commit -qam one",
    "sed -i 1d a; git commit -qam two",
    "git reset -q --hard @~2",
  ]) {
    const inside = run.sh(`${step}; ${STATE}`);
    expect((await run.export()).commits).toBe(step.includes("commit") ? 1 : 0);
    await run.apply();
    expect(world.sh(STATE)).toBe(inside);
  }
});

test("no hook, monitor or filter runs on the host, and the sandbox's git settings stay behind", async () => {
  const world = new World({ ".env": "x", a: "1" });
  world.write({ "../probe": `#!/bin/sh\ntouch '${world.base}/ran'; cat\n`, ".gitattributes": "* filter=probe\n" });
  world.sh(`chmod +x ../probe; mkdir .git/hooks; touch -d 2090-01-01 a; git add a
    for hook in reference-transaction post-index-change; do cp ../probe .git/hooks/$hook; done
    git config core.fsmonitor ../probe; git config filter.probe.clean ../probe`);
  const config = world.read(".git/config");
  const run = await world.start();
  run.sh("rm -r .git/hooks .git/config; git config core.pager theirs; touch b; git add b; git commit -qm second");
  expect((await run.apply()).commits).toBe(1);
  await undoApply(run.folder);
  expect([world.read("../../ran"), world.read(".git/config")]).toEqual([undefined, config]);
  world.sh("git -c core.fsmonitor= branch control");
  expect(world.read("../../ran")).toBe("");
});

test("commits that touch a protected path wait for its name, even if a later commit removes it", async () => {
  const world = new World();
  const run = await world.start();
  run.sh("touch .envrc a; git add -A; git commit -qm add; git rm -q .envrc; git commit -qm remove");
  expect(await run.apply()).toMatchObject({ paths: ["a"], commits: 0, held: { commitsNeed: [".envrc"] } });
  expect(world.sh("git log --all --format=%s; ls .git/objects/pack")).toBe("first");
  expect((await run.apply({ paths: [".envrc"] })).commits).toBe(2);
  expect(world.sh("git status -s; ls -A")).toBe(".git\na");
});

test("a commit never changes a hidden file in the work tree", async () => {
  const world = new World({ ".env": "canary" });
  const run = await world.start();
  run.sh("git update-index --no-skip-worktree .env; echo theirs > .env; git commit -qam env");
  expect((await run.apply()).held.commitsNeed).toEqual([".env"]);
  expect((await run.apply({ paths: [".env"] })).commits).toBe(1);
  expect(world.read(".env")).toBe("canary");
});

test("a malformed commit is refused, and the files can still be had", async () => {
  const world = new World();
  const run = await world.start();
  run.sh(`touch a; printf 'tree %s\\nauthor nobody\\n\\nbad\\n' $(git write-tree) > ../commit
    git hash-object -w -t commit --literally ../commit > .git/refs/heads/bad`);
  await expect(run.apply()).rejects.toThrow(/git refuses/);
  expect(world.tree()).toEqual({});
  expect((await run.apply({ commits: false })).paths).toEqual(["a"]);
});

test("removing the repository inside deletes nothing on the host", async () => {
  const world = new World({ a: "1" });
  const before = world.sh(STATE);
  const run = await world.start();
  run.sh("rm -rf .git");
  expect((await run.apply()).skipped).toMatchObject([{ path: ".git" }]);
  expect(world.sh(STATE)).toBe(before);
});

test("undo refuses once the person has committed on top", async () => {
  const world = new World();
  const run = await world.start();
  run.sh("git commit -q --allow-empty -m theirs");
  await run.apply();
  world.sh("git commit -q --allow-empty -m mine");
  await expect(undoApply(run.folder)).rejects.toThrow(/main changed after the apply/);
});

test("a locked branch rolls the files and the index back too", async () => {
  const world = new World({ a: "1" });
  const before = world.sh(STATE);
  const run = await world.start();
  run.sh("echo 2 > a; git commit -qam second");
  world.sh("touch .git/refs/heads/main.lock");
  await expect(run.apply()).rejects.toThrow(/the project is as it was/);
  expect(world.sh(STATE)).toBe(before);
});
