import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, it } from "vitest";
import { eventually, ONE_USER, World } from "./world.ts";

const MANY_FILES = "mkdir many; cd many; for n in $(seq 700); do echo $n > $n; done; cd ..";

describe("a run that writes much", () => {
  it("is whole when the command returns, loses its raw writes unasked, and is always listed as it is", async () => {
    const world = new World(ONE_USER);
    await world.host("mkdir ../canary; echo kept > ../canary/file; chmod 400 ../canary/file");
    const locked = "mkdir -p ~/locked/in; ln -s ~/canary ~/canary/file ~/locked/in; chmod 0 ~/locked/in ~/locked";
    await world.inside(`${MANY_FILES}; ${locked}`);
    const [id] = readdirSync(join(world.state, "runs"));
    const isThere = (name: string) => existsSync(join(world.state, "runs", id, name));
    expect([isThere("changes/index.json"), isThere("stage")]).toEqual([true, false]);
    await eventually(() => expect(isThere("stage.spent")).toBe(false));
    expect(await world.host("stat -c %a ../canary/file"), "the remover follows no link").toBe("400");

    const kept = join(world.state, "runs", id, "changes.state");
    const listed = async () => (await world.json("ls"))[0].changes;
    expect([await listed(), await listed(), existsSync(kept)]).toEqual(["staged", "staged", true]);
    await world.ok("apply");
    expect(await world.host("cat many/* | sort -n | cksum")).toBe(await world.host("seq 700 | cksum"));
    expect(await listed()).toBe("applied");
    writeFileSync(kept, "{");
    expect(await listed()).toBe("applied");
    expect(readdirSync(join(world.state, "live"))).toEqual([]);
  });

  it("has a patch that git takes both ways, for a binary file that is read in parts", async () => {
    const world = new World(ONE_USER);
    const before = await world.host("seq 1000 > large; cksum large");
    const after = await world.inside("{ head -c 16M /dev/zero; head -c 99999 /dev/urandom; } >> large; cksum large");
    expect(await world.host('"$CORDON" diff > ../patch; git apply ../patch; cksum large')).toBe(after);
    expect(await world.host("git apply --reverse ../patch; cksum large")).toBe(before);
  });
});

describe("large folders that apply leaves out", () => {
  const fill = (folder: string) => `mkdir -p ${folder}; (cd ${folder}; for n in $(seq 600); do echo $n > $n; done)`;
  const runFolder = (world: World) => join(world.state, "runs", readdirSync(join(world.state, "runs"))[0]);
  const putOff = (world: World) => JSON.parse(world.read(join(runFolder(world), "changes/index.json"))).putOff;
  /** Options with which the process that would store them ends at once. */
  function withoutStorer(world: World) {
    world.write({ "../die.cjs": 'if (process.argv.includes("__store")) process.kill(process.pid, "SIGKILL");' });
    return { env: { NODE_OPTIONS: `--require ${world.path("../die.cjs")}` } };
  }

  it("are stored after the command returns, unasked, and a later run goes on from them", async () => {
    const world = await new World(ONE_USER, { ".gitignore": "node_modules\n" }).commitAll();
    const { stderr } = await world.run(`${fill("node_modules")}; ${fill("~/.npm")}; echo new > new.txt`);
    expect(stderr).toContain("1 file added (apart from git-ignored files, as in node_modules)");
    await eventually(() => expect(readdirSync(join(world.state, "live"))).toEqual([]));
    expect([putOff(world), existsSync(join(runFolder(world), "stage"))]).toEqual([undefined, false]);
    expect((await world.ok("diff")).stderr).toContain("Not shown: 600 git-ignored files");

    const seen = await world.inside("cat node_modules/* ~/.npm/* | wc -l; rm node_modules/7", ["--continue"]);
    expect(seen).toBe("1200");
    await world.ok("apply", "--", "node_modules", "new.txt");
    expect(await world.host("ls node_modules | wc -l; cat new.txt")).toBe("599\nnew");
  });

  it("are stored by the next command if that process is killed, and nothing else is read again", async () => {
    const world = await new World(ONE_USER, { ".gitignore": "node_modules\n", "web/a": "a\n" }).commitAll();
    world.write({ "web/node_modules/old": "old\n" });
    const script = `rm -r web; ${fill("web/node_modules")}; echo b > web/a; git commit -qam second`;
    await world.inside(script, [], withoutStorer(world));
    expect(putOff(world)).toMatchObject([{ tree: "project", path: "web/node_modules" }]);

    await world.host("mv ../app ../away");
    const id = basename(runFolder(world));
    const away = (...args: string[]) => world.cordon([...args, id], { cwd: ".." });
    expect(await away("diff")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("+b"),
      stderr: expect.stringContaining("not stored yet"),
    });
    expect([(await away("diff", "--ignored")).code, (await away("rm")).code]).toEqual([125, 125]);
    await world.host("mv away app; cd app; git branch later", { cwd: ".." });
    await world.ok("apply", "--", "web", "web/node_modules");
    expect(putOff(world)).toBeUndefined();
    const after = "ls web/node_modules | wc -l; git log -1 --format=%s; git branch --list later";
    expect(await world.host(after)).toBe("600\nsecond\n  later");
  });

  it("are stored for a diff while the run's output is still unread, and for prune after a kill", async () => {
    const world = new World(ONE_USER);
    const script = `${fill("~/.npm")}; head -c 300000 /dev/zero`;
    const unread = world.spawn([
      "bash",
      "-c",
      `{ ${world.bin} run -- bash -c '${script}' </dev/null | { read <&3; wc -c; }; } 3<&0`,
    ]);
    await eventually(() => expect(world.read(join(runFolder(world), "run.json"))).toContain('"end"'));
    await world.ok("diff");
    expect([putOff(world), unread.stdout]).toEqual([undefined, ""]);
    unread.type("\n");
    expect((await unread.done).stdout).toBe("300000\n");

    await world.inside(fill("~/.npm"), [], withoutStorer(world));
    expect((await world.json("ls")).map(({ changes }) => changes)).toEqual(["unread", "unchanged"]);
    await world.ok("prune", "--records");
    expect(await world.json("ls")).toEqual([]);
  });

  it("hold up no diff while the run's summary waits for a full pipe", async () => {
    const world = new World(ONE_USER);
    const run = `head -c 65536 /dev/zero; ${world.bin} run -- bash -c '${fill("~/.npm")}' </dev/null`;
    const unread = world.spawn(["bash", "-c", `{ { ${run}; } 2>&1 | { read <&3; tr -d '\\0'; }; } 3<&0`]);
    await eventually(() => expect(world.read(join(runFolder(world), "run.json"))).toContain('"end"'));
    await world.ok("diff");
    unread.type("\n");
    expect((await unread.done).stdout).toContain("no changes");
  });

  it.each([
    ["moved in before they are stored is a conflict", "", "mv ../mine node_modules; touch node_modules/new", 1, "mine"],
    ["there all along is replaced", "mv ../mine node_modules; touch node_modules/new", "true", 0, "1"],
  ])("a file in a folder that was %s", async (_, before, after, code, content) => {
    const world = await new World(ONE_USER, { ".gitignore": "node_modules\n", "../mine/1": "mine\n" }).commitAll();
    if (before) await world.host(before);
    await world.inside(fill("node_modules"), [], withoutStorer(world));
    await world.host(after);
    expect((await world.cordon(["apply", "--", "node_modules"])).code).toBe(code);
    expect(world.read("node_modules/1")).toBe(`${content}\n`);
  });

  describe("that cannot be stored", () => {
    async function stuck() {
      const world = await new World(ONE_USER, { ".gitignore": "node_modules\n", "node_modules/old": "" }).commitAll();
      const script = `${fill("node_modules")}; ${fill("~/.npm")}; mkdir .vscode; echo {} > .vscode/tasks.json`;
      await world.inside(script, [], withoutStorer(world));
      // The store cannot append to a folder.
      const carried = join(runFolder(world), "changes/export-1.carried");
      await world.host(`rm -f ${carried}; mkdir ${carried}`);
      return world;
    }

    it.each([["rm"], ["prune"]])("hold up neither other paths nor, once those are applied, %s", async (remove) => {
      const world = await stuck();
      const args = remove === "rm" ? [remove, basename(runFolder(world))] : [remove];
      const hasRawWrites = () => existsSync(join(runFolder(world), "stage"));
      const early = await world.cordon(args);
      expect([early.stderr, hasRawWrites()]).toEqual([expect.stringMatching(/rm --force|of 0 runs/), true]);
      for (const path of ["node_modules", "node_modules/1", "."])
        expect((await world.cordon(["apply", "--", path])).code, path).toBe(125);

      expect((await world.ok("apply", "--", ".vscode/tasks.json")).stderr).toContain("not stored yet");
      expect(world.read(".vscode/tasks.json")).toBe("{}\n");
      await world.ok(...args);
      expect(hasRawWrites()).toBe(false);
    });

    it("count as unapplied work, though they are all that the run wrote", async () => {
      const world = await new World(ONE_USER, { ".gitignore": "node_modules\n", "node_modules/old": "" }).commitAll();
      await world.inside(fill("node_modules"), [], withoutStorer(world));
      await world.host("mv ../app ../away");
      const { code, stderr } = await world.cordon(["rm", basename(runFolder(world))], { cwd: ".." });
      expect([code, stderr]).toEqual([125, expect.stringContaining("rm --force")]);
    });
  });

  it("are stored at once if git does not ignore them", async () => {
    const world = await new World(ONE_USER).commitAll();
    const { stderr } = await world.run(fill("node_modules"), [], withoutStorer(world));
    expect(stderr).toContain("600 files added\n");
    expect([putOff(world), existsSync(join(runFolder(world), "stage"))]).toEqual([undefined, false]);
  });
});
