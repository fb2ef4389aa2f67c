import { statSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { savedStages } from "../../src/workspace/begin.ts";
import { Mask } from "../../src/workspace/hide/mask.ts";
import { withoutRegistryTokens } from "../../src/workspace/hide/tokens.ts";
import { readRegularFile } from "../../src/workspace/paths.ts";
import { findProject } from "../../src/workspace/project.ts";
import { tick } from "./stand-in.ts";
import { World } from "./world.ts";

const files = (...paths: string[]): Record<string, string> => Object.fromEntries(paths.map((path) => [path, "x"]));
const NO_GIT = { git: false };

describe("hidden files", () => {
  test("secrets are hidden by default, and templates, certificates, fixtures and packages are not", async () => {
    const secret = [
      ".aws/credentials",
      ".env",
      "api/.env.local",
      "deploy/id_ed25519",
      "tls/ca-key.pem",
      "tls/server.key",
    ];
    const plain = [".env.example", ".env.sample", "deploy/id_ed25519.pub", "tls/cert.pem", "test/fixtures/key.pem"];
    const installed = ["node_modules/a/key.pem", ".venv/lib/site-packages/certifi/cacert.pem", "py/.env/bin/python"];
    const world = new World(files(...secret, ...plain, ...installed), NO_GIT);
    expect((await world.plan()).hidden).toEqual(secret);
  });

  test("show takes back a default, but not a hide", async () => {
    const world = new World(files(".env", ".env.test", "mine"), NO_GIT);
    expect((await world.plan({ show: [".env.test", "mine"], hide: ["mine"] })).hidden).toEqual([".env", "mine"]);
  });

  test.each([
    ["secrets", ["a/secrets", "secrets"]],
    ["secrets/", ["secrets"]],
    ["./secrets", ["secrets"]],
    ["secrets/**", ["secrets/.dot", "secrets/line\nbreak"]],
    ["*.{bin,dat}", ["caf\udce9/x.dat", "node_modules/p/y.bin"]],
    ["app/[id]/page", ["app/[id]/page"]],
  ])("the pattern %s hides what it seems to", async (pattern, hidden) => {
    const paths = ["secrets/.dot", "secrets/line\nbreak", "a/secrets", "app/[id]/page", "caf\udce9/x.dat"];
    const world = new World(files(...paths, "node_modules/p/y.bin"), NO_GIT);
    expect((await world.plan({ hide: [pattern] })).hidden).toEqual(hidden);
  });

  test("a hidden link hides its target in the project too", async () => {
    const world = new World(files("config/values"), NO_GIT);
    world.sh("ln -s config/values .env");
    expect((await world.plan()).hidden).toEqual([".env", "config/values"]);
  });

  test("a path that passes through a linked folder is hidden where it really lies", async () => {
    const world = new World(files("real/deep/a", "conf/db", "conf/plain", "dotfiles/credentials"), NO_GIT);
    world.sh("ln -s real secrets; ln -s conf config; ln -s dotfiles .aws; ln -s . conf/config");
    const { hidden } = await world.plan({ hide: ["secrets/**", "**/config/db"] });
    expect(hidden).toEqual(["conf/db", "dotfiles/credentials", "real/deep"]);
  });

  test("a token file that cannot be read is hidden, since its owner could change its mode inside", () => {
    const world = new World({ ".npmrc": "_authToken=made-up\n" }, NO_GIT);
    world.sh("chmod 755 ../..; chmod 000 .npmrc");
    const mask = new Mask();
    const isRoot = process.geteuid?.() === 0;
    if (isRoot) process.seteuid?.(65534);
    try {
      mask.clean(`${world.root}/.npmrc`, withoutRegistryTokens);
    } finally {
      if (isRoot) process.seteuid?.(0);
    }
    expect(mask.entriesFor(world.root)).toEqual([{ kind: "hidden", path: ".npmrc" }]);
  });

  test("a link to one of the kernel's files, some of which never end, is not read", () => {
    const world = new World({}, NO_GIT);
    world.sh("ln -s /proc/self/status .npmrc");
    expect(readRegularFile(`${world.root}/.npmrc`)).toBe("");
  });

  test("the cache follows secrets that come, move and go, even if a folder's mtime is set back", async () => {
    const world = new World(files("a/b/file", "c/.env"), NO_GIT);
    await tick().then(tick).then(tick);
    expect((await world.plan()).hidden).toEqual(["c/.env"]);
    world.sh("touch -r a/b ../time; touch a/b/.env; touch -r ../time a/b; mv c d");
    expect((await world.plan()).hidden).toEqual(["a/b/.env", "d/.env"]);
    world.sh("mv a ../a; ln -s ../a a; rm d/.env");
    expect((await world.plan()).hidden).toEqual([]);
    world.sh('touch .env; for cache in ../../state/cache/*; do echo "{" > "$cache"; done');
    expect((await world.plan()).hidden).toEqual([".env"]);
  });

  test("the mask keeps a folder's mode, and is the same when read back after a crash", async () => {
    const world = new World({ "private/.env": "x", ".npmrc": "_authToken=made-up\n" });
    world.sh("chmod 750 private");
    const run = await world.start();
    expect(run.plan.stages[0]?.mask).toContainEqual({ kind: "directory", path: "private", mode: 0o750 });
    expect(savedStages(run.folder).stages).toEqual(run.plan.stages);
  });

  test.each([2, 4])("git add -A leaves tracked hidden files alone, with index version %i", async (version) => {
    const world = new World({ ".env": "A=1", ".npmrc": "_authToken=made-up\n", "secrets/key": "x" });
    world.sh(`git update-index --index-version ${version}`);
    const before = statSync(`${world.root}/.git/index`).ctimeMs;
    const run = await world.start({ hide: ["secrets"] });
    expect(run.sh("git add -A; git status --porcelain")).toBe("");
    expect(run.sh("ls -A")).toBe(".git\n.npmrc");
    expect(statSync(`${world.root}/.git/index`).ctimeMs).toBe(before);
  });
});

describe("tokens", () => {
  test("registry settings stay and their tokens go", async () => {
    const variable = `//b.test/:_authToken=$\{TOKEN}\n`;
    const run = await new World({
      ".npmrc": `registry=https://u:made-up@a.test/\r\n//a.test/:_authToken = made-up\r\n${variable}`,
      ".yarnrc.yml": "npmScopes:\n  a:\n    npmAuthToken:\n      made-up\n    npmAlwaysAuth: true\n",
    }).start();
    expect(run.read(".npmrc")).toBe(`registry=https://a.test/\r\n${variable}`);
    expect(run.read(".yarnrc.yml")).toBe("npmScopes:\n  a:\n    npmAlwaysAuth: true\n");
  });

  test("no token is left anywhere in git's folders, and remotes still work", async () => {
    const world = new World();
    world.sh(`git remote add origin https://user:made-up@git.test/a.git; git remote add ssh ssh://git@git.test/a.git
      git config http.https://git.test/.extraheader "AUTHORIZATION: basic made-up"
      git config credential.helper "!echo password=made-up"
      git config url.https://made-up@git.test/.insteadOf gh:
      git init -q --bare --template= .git/modules/a/b; git -C .git/modules/a/b remote add o https://made-up@git.test/b
      echo "branch of https://made-up@git.test/a" > .git/FETCH_HEAD
      GIT_REFLOG_ACTION="pull https://made-up@git.test/a" git commit -q --allow-empty -m second`);
    const run = await world.start();
    expect(world.sh("grep -rl made-up .git | wc -l")).toBe("5");
    expect(run.sh("grep -rl made-up .git | wc -l")).toBe("0");
    expect(run.sh("git remote get-url origin; git remote get-url ssh")).toBe(
      "https://git.test/a.git\nssh://git@git.test/a.git",
    );
  });

  test("git inside has the person's name for this project and their excludes, and none of their helpers", async () => {
    const world = new World();
    world.sh(`git config --global credential.helper store; git config --global commit.gpgsign true
      git config --global core.excludesFile '~/ignore'; echo '*.swp' > ~/ignore
      git config --global "includeIf.gitdir:$PWD/.path" work; git config -f ~/work user.email work@example.com
      git config --global includeIf.gitdir:/elsewhere/.path other; git config -f ~/other user.email no@example.com`);
    const run = await world.start();
    const log = "touch a a.swp; git add -A; git commit -qm a; git show --name-only --format='%an %ae'";
    expect(run.sh(log)).toBe("Test User work@example.com\n\na");
    expect(run.plan.tools.homeFiles[".gitconfig"]).not.toMatch(/helper|gpgsign/);
  });
});

describe("the project", () => {
  test("is the enclosing work tree, and never the home folder", () => {
    const world = new World(files("a/b/c"));
    expect(findProject({ ...world.host, cwd: `${world.root}/a/b` }).root).toBe(world.root);
    expect(() => findProject({ ...world.host, cwd: world.host.home })).toThrow(/home folder/);
  });

  test.each([
    ["a .git file", "echo 'gitdir: ../my project/.git' > .git"],
    ["a .git link", "ln -s '../my project/.git' .git"],
    ["another work tree's .git file", "cp ../linked/.git .git"],
    ["a commondir", "git init -q; echo '../../my project/.git' > .git/commondir"],
    [
      "alternates",
      "git init -q; git commit -q --allow-empty -m x; echo '../../../my project/.git/objects' > .git/objects/info/alternates",
    ],
  ])("cannot pull in another repository through %s", async (_, script) => {
    const world = new World(files("private"));
    world.sh(`git worktree add -q ../linked; mkdir ../other; cd ../other; ${script}`);
    world.root = `${world.base}/host/other`;
    const plan = await world.plan();
    expect([...plan.stages.map(({ path }) => path), ...plan.readOnlyPaths]).toEqual([world.root]);
    expect(plan.warnings).toHaveLength(1);
  });

  test("gets the git folder of a real linked worktree, and the objects of a real shared clone", async () => {
    const world = new World(files("a"));
    const gitFolder = `${world.root}/.git`;
    world.sh("git worktree add -q ../linked; git clone -q --shared . ../borrower");
    world.root = `${world.base}/host/linked`;
    expect((await world.plan()).stages[1]).toMatchObject({ name: "git", path: gitFolder });
    world.root = `${world.base}/host/borrower`;
    expect((await world.plan()).readOnlyPaths).toEqual([`${gitFolder}/objects`]);
  });
});
