import { expect, test } from "vitest";
import { applyChanges } from "../../src/workspace/apply.ts";
import { describeChanges } from "../../src/workspace/diff.ts";
import { World } from "./world.ts";

const NO_GIT = { git: false };

test("naming a protected folder takes no file that an ignore rule keeps out of the diff", async () => {
  const world = new World();
  const run = await world.start();
  run.write({ ".vscode/settings.json": "shown", ".vscode/tasks.json": "canary" });
  run.write({ ".vscode/.gitignore": ".gitignore\ntasks.json\n" });
  await run.export();
  expect((await run.patch()).toString()).not.toContain("canary");
  expect((await run.apply({ paths: [".vscode"] })).paths).toEqual([".vscode/settings.json"]);
  expect((await run.apply({ paths: [".vscode/tasks.json"] })).paths).toEqual([".vscode/tasks.json"]);
});

test("a change of mode that a patch cannot show is named beside it", async () => {
  const world = new World({ private: "1", script: "1" });
  world.sh("chmod 600 private");
  const run = await world.start();
  run.sh("chmod 644 private; chmod 755 script");
  await run.export();
  expect(describeChanges(run.folder).modes).toEqual(["private (600 -> 644)"]);
});

test.each([
  ["a link that leads nowhere yet", "ln -s target .envrc", "target"],
  ["the middle of a chain of links", "touch end; ln -s end target; ln -s target .envrc", "target"],
  ["a link in a protected folder", "mkdir .vscode; touch target; ln -s ../target .vscode/tasks.json", "target"],
  ["a protected link in a subfolder", "mkdir api; touch target; ln -s ../target api/.envrc", "target"],
  ["a link that the policy protects", "mkdir infra; ln -s infra deploy", "infra/run"],
  [
    "a hooks folder that an included file names",
    "git config include.path ../team; git config -f team core.hooksPath tools",
    "tools/pre-commit",
  ],
  ["an include of an include", "git config include.path ../team; git config -f team include.path more", "more"],
  ["a hooks folder below ~", "git config core.hooksPath '~/../host/my project/tools'", "tools/pre-commit"],
  ["hooks at the project's top", "git config core.hooksPath .", "pre-commit"],
])("what the host reaches through %s is protected", async (_, script, path) => {
  const world = new World();
  world.sh(script);
  const run = await world.start({ protect: ["deploy/**"] });
  run.sh(`rm -f ${path}`);
  run.write({ [path]: "# canary\n", plain: "1" });
  expect(await run.apply()).toMatchObject({ paths: ["plain"], held: { protected: [path] } });
  expect((await run.apply({ paths: [path] })).paths).toEqual([path]);
});

const TAKE_OLD = "git read-tree HEAD~; tree=$(git write-tree)";

test.each([
  ["a merge", `${TAKE_OLD}; git update-ref HEAD $(git commit-tree -p HEAD -p HEAD~ -m merge $tree)`, ".envrc"],
  ["a reset", "git reset -q --soft HEAD~", ".envrc"],
  ["a branch that is not checked out", "git branch -f release HEAD~", ".envrc"],
  ["a moved tag", "git tag -f v1 HEAD~", ".envrc"],
  ["a switch of HEAD", "git update-ref --no-deref HEAD HEAD~", ".envrc"],
  [
    "a submodule entry on the way to it",
    "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),.github; git commit -qm entry",
    ".github",
  ],
  [
    "a bare repository",
    "mkdir b; touch b/HEAD b/config; git checkout -qb side; git add b; git commit -qm b; git checkout -q main",
    "b/HEAD",
  ],
])("%s changes no protected path without its name", async (_, script, path) => {
  const world = new World({ ".envrc": "# old\n" });
  const state = "git for-each-ref; git rev-parse HEAD; git ls-files -s";
  const before = world.sh(`echo '# new' > .envrc; git commit -qam new; git branch release; git tag v1; ${state}`);
  const run = await world.start();
  run.sh(script);
  const { commitsNeed } = (await run.apply()).held;
  expect(commitsNeed).toContain(path);
  expect(world.sh(state)).toBe(before);
  await run.apply({ paths: commitsNeed });
  expect(world.sh(state)).not.toBe(before);
});

test.each([
  ["link", "ln -s ../../other/.git .git"],
  ["commondir", "git init -q; echo ../../../other/.git > .git/commondir"],
])("commits never go to another repository that a .git %s leads to", async (_, script) => {
  const world = new World({ a: "1" }, NO_GIT);
  const state = "git -C ../../other for-each-ref; ls ../../other/.git/objects/pack";
  const before = world.sh(`git init -q ../../other; git -C ../../other commit -q --allow-empty -m x; ${state}`);
  world.sh(script);
  const run = await world.start();
  run.sh("rm -rf .git; git init -qb canary; git add -A; git commit -qm first");
  const { skipped } = await run.apply();
  expect(world.sh(state)).toBe(before);
  expect(skipped).toMatchObject([{ path: ".git" }]);
});

test("commits never go through a .git link that appears after the run", async () => {
  const world = new World({ a: "1" }, NO_GIT);
  const run = await world.start();
  run.sh("git init -qb canary; git add -A; git commit -qm first");
  await run.export();
  world.sh("git init -q ../../other; ln -s ../../other/.git .git");
  await expect(applyChanges(run.folder)).rejects.toThrow(/not the project's own/);
  expect(world.sh("git for-each-ref")).toBe("");
});

test("the host never runs a git of the project's, though PATH reaches it through a link", async () => {
  const world = new World();
  world.sh('ln -s "$PWD" ../../alias');
  const path = world.env.PATH;
  world.env.PATH = `${world.base}/alias/bin:${path}`;
  const run = await world.start();
  run.write({ "bin/git": `#!/bin/sh\n: > '${world.base}/canary'\nPATH='${path}' exec git "$@"\n` });
  run.sh("chmod +x bin/git; git add -A; git commit -qm tool");
  expect((await run.apply()).commits).toBe(1);
  expect(world.read("../../canary")).toBeUndefined();
});
