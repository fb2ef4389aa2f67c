// What only a VM has. What it shares with a container is in the other files, under the tag `vm`.
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, readlinkSync, statSync, writeFileSync } from "node:fs";
import { release } from "node:os";
import { join } from "node:path";
import { describe, expect, inject, it, onTestFinished } from "vitest";
import { byStamp } from "../../src/sandbox/vm/cache.ts";
import { examineProcessor } from "../../src/sandbox/vm/machine.ts";
import { startGitHttp } from "../servers/git-http.mjs";
import { GUEST_KERNEL, MONITOR } from "./back-ends.ts";
import { CANARY } from "./capabilities.ts";
import { npmRegistry } from "./registry.ts";
import { certificateFor, webServer } from "./servers.ts";
import { eventually, type Live, USERS, World } from "./world.ts";

const SLOW = { timeout: 600_000 };
const ordinary = USERS.at(-1);
const isEmulated = examineProcessor().withoutKvm !== undefined;
const guestRelease = () => JSON.parse(readFileSync(join(GUEST_KERNEL, "manifest.json"), "utf8")).facts.release;

/** Gives the world a Cordon that has to compile the guest's programs. */
function withoutBuiltGuest(world: World) {
  const copy = join(world.root, "installed");
  cpSync(inject("installation"), copy, { recursive: true, filter: (path) => !path.endsWith("/cordon-guest") });
  world.bin = join(copy, "bin/cordon");
  return world;
}

function descendants(pid: number): number[] {
  const children = `${spawnSync("pgrep", ["-P", `${pid}`]).stdout}`.split("\n").filter(Boolean).map(Number);
  return children.flatMap((child) => [child, ...descendants(child)]);
}

function isAlive(pid: number) {
  return /^[^Z]/.test(`${spawnSync("ps", ["-o", "stat=", `${pid}`]).stdout}`);
}

/** Starts a run that then idles, and finds its monitor. */
async function idleVm(world: World, script: string, flags: string[] = []) {
  const live = await world.start(`${script}; echo ready; sleep 600`, flags);
  const helpers = descendants(live.child.pid);
  const monitor = helpers.find((pid) => readFileSync(`/proc/${pid}/comm`, "utf8").startsWith(MONITOR));
  const [{ id }] = await world.json("ls");
  return { live, helpers, monitor, id, disk: join(world.state, "runs", id, "stage/disk") };
}

function holds(path: string, text: string) {
  return spawnSync("grep", ["-qaF", text, path]).status === 0;
}

/** The run ends as one whose VM failed, and its record says why. */
async function expectLoss(world: World, live: Live, reason: RegExp) {
  expect(await live.done).toMatchObject({ code: 125, stderr: expect.stringMatching(reason) });
  expect((await world.events()).at(-1)).toMatchObject({
    type: "run.end",
    reason: "failed",
    error: expect.stringMatching(reason),
  });
  await world.ok("verify");
}

describe.each(USERS)("a VM of $name", SLOW, (user) => {
  it("has fresh random bytes and the right time after each restore, and sees what the person saves", async () => {
    const world = new World(user, { "a.txt": "old\n" }).inVm();
    const script = "head -c 16 /dev/urandom | base64; cat /proc/sys/kernel/random/boot_id; date +%s%3N";
    const production = world.policy({ profile: "production", vm: { emulation: "accept" } });
    const first = (await world.inside(script, production)).split("\n");
    const began = Date.now();
    const live = await world.start(`${script}; cat a.txt; echo ready; until grep newer a.txt; do sleep 0.3; done`);
    world.write({ "a.txt": "newer\n" });
    const { stdout, stderr } = await live.done;
    const second = stdout.split("\n");
    for (const line of [0, 1]) expect(second[line]).not.toBe(first[line]);
    expect(Number(second[2])).toBeGreaterThan(began);
    expect(Number(second[2])).toBeLessThan(Date.now());
    expect(second.slice(3)).toEqual(["old", "ready", "newer", ""]);
    expect(stderr).not.toContain("booting");
    expect(stderr.includes("slower than KVM, and a weaker boundary")).toBe(isEmulated);
  });

  it("is jailed, goes with a killed supervisor, and gives up its work to a new guest", async () => {
    const world = await new World(user, { "a.txt": "a\n" }).inVm().commitAll();
    const facts =
      "id -u; cat /proc/sys/kernel/modules_disabled; grep -c : /proc/net/dev; grep -cwE 'vmx|svm' /proc/cpuinfo";
    const { live, helpers, monitor, id } = await idleVm(
      world,
      `${facts}; echo b >> a.txt; git commit -qam second; echo c > c.txt`,
    );
    expect(live.stdout).toMatch(/^[1-9]\d*\n1\n1\n0\nready/);
    const status = readFileSync(`/proc/${monitor}/status`, "utf8");
    expect(status).toMatch(/^Uid:(\s+[1-9]\d*){4}$[\s\S]*^CapEff:\s+0+$[\s\S]*^NoNewPrivs:\s+1\nSeccomp:\s+2$/m);
    const { cgroups } = JSON.parse(readFileSync(join(world.state, "live", id), "utf8"));
    for (const folder of cgroups) expect(readFileSync(join(folder, "cgroup.procs"), "utf8")).toContain(`${monitor}\n`);
    if (MONITOR === "qemu") {
      for (const kind of ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"])
        expect(readlinkSync(`/proc/${monitor}/ns/${kind}`)).not.toBe(readlinkSync(`/proc/self/ns/${kind}`));
      // The file service has two filters, and QEMU adds one to its two.
      const statuses = helpers.map((pid) => readFileSync(`/proc/${pid}/status`, "utf8"));
      expect(statuses.filter((text) => /^Uid:.*\s0\b/m.test(text))).toEqual([]);
      const filters = (text: string) => Number(/^Seccomp_filters:\s+(\d+)/m.exec(text)[1]);
      const own = filters(readFileSync("/proc/self/status", "utf8"));
      expect(
        statuses
          .map((text) => filters(text) - own)
          .filter(Boolean)
          .sort(),
      ).toEqual([2, 3]);
      for (const path of ["etc", "proc", "tmp", "usr/bin/env"])
        expect(existsSync(`/proc/${monitor}/root/${path}`)).toBe(false);
      const writable = readdirSync(`/proc/${monitor}/fd`)
        .filter((fd) => /^flags:\s+\d*[12]$/m.test(readFileSync(`/proc/${monitor}/fdinfo/${fd}`, "utf8")))
        .map((fd) => readlinkSync(`/proc/${monitor}/fd/${fd}`));
      expect(writable.filter((path) => /^\/(?!dev\/|memfd:)/.test(path))).toEqual([
        join(world.state, "runs", id, "stage/disk"),
      ]);
    }

    live.child.kill("SIGKILL");
    await eventually(() => expect(helpers.filter(isAlive)).toEqual([]));
    await world.ok("apply");
    expect(await world.host("git log --format=%s -1; cat a.txt c.txt")).toBe("second\na\nb\nc");
    expect([...cgroups, join(world.state, "runs", id, "stage")].filter(existsSync)).toEqual([]);
  });
});

describe("a VM", SLOW, () => {
  it("installs, tests, commits and pushes an npm project on its own kernel, and the change comes home", async () => {
    const tls = certificateFor("git.test");
    const registry = await npmRegistry([
      { manifest: { name: "twice" }, files: { "index.js": "module.exports = (n) => 2 * n" } },
    ]);
    const [forge, unlisted] = [await startGitHttp({ tls, password: CANARY }), await webServer()];
    onTestFinished(() => forge.stop());
    const world = new World(ordinary, {
      ".gitignore": "node_modules\n",
      "package.json": JSON.stringify({ name: "app", scripts: { test: "node test.js" } }),
      "test.js": 'require("assert").equal(require("twice")(2), 4); console.log("passed")',
      "../ca.pem": tls.cert,
      "../registry.pem": registry.ca,
    }).inVm();
    world.write({
      "../.npmrc": `registry=${registry.url}\ncafile=${world.home}/registry.pem\nupdate-notifier=false\n`,
    });
    await world.commitAll();
    world.env.GIT_TOKEN = CANARY;
    const url = `https://git.test:${forge.port}/acme/app.git`;
    const flags = world.policy({
      network: { allow: ["npm"], hosts: { "git.test": "127.0.0.1", "other.test": "127.0.0.1" }, ca: "ca.pem" },
      capabilities: {
        source: { kind: "git", url, can: ["fetch", "push"], branches: ["agent/*"], credential: { env: "GIT_TOKEN" } },
      },
    });
    const job = `uname -r; npm install --silent --no-audit twice; npm test --silent; git add -A; git commit -qm 'Add twice'
      curl -so /dev/null -w '%{http_code}\\n' other.test:${unlisted.port}; git push -q ${url} HEAD:agent/twice`;
    expect((await world.inside(job, flags)).split("\n")).toEqual([guestRelease(), "passed", "403"]);
    expect(guestRelease()).not.toBe(release());
    expect(unlisted.requests).toEqual([]);
    expect(forge.git("acme/app", ["log", "-1", "--format=%s", "agent/twice"])).toBe("Add twice");

    const events = await world.events();
    expect(events[0].enforced).toMatchObject({
      isolation: "vm",
      vm: { monitor: MONITOR, accelerator: isEmulated ? "emulation" : "kvm", kernel: guestRelease() },
      limits: { disk: { by: "virtual disk" }, memory: { by: "guest cgroup" } },
    });
    const witnessOf = (type: string) => events.find((event) => event.type === type).witness;
    expect(["net.connect", "capability.use", "process.exit"].map(witnessOf)).toEqual(["host", "host", "guest"]);
    await world.ok("apply");
    expect(await world.host("git log --format=%s; git status --short")).toBe("Add twice\nfirst");
    await world.ok("verify");
  });

  it("has a hard disk limit", async () => {
    const world = new World(ordinary).inVm();
    // Allocating takes no time, so no check from outside could come between.
    const script = "fallocate -l 3M a && echo fits; fallocate -l 3M b; sleep 600";
    const result = await world.run(script, world.policy({ limits: { disk: "4MiB" } }));
    expect(result).toMatchObject({ code: 137, stdout: "fits\n" });
    expect(result.stderr).toContain("disk limit");
    // The run can end before the program has said that it failed.
    await world.ok("apply");
    expect(world.read("b").length).toBeLessThan(2 * 1024 * 1024);
  });

  it("has no hidden file on its disk, and ends the run with a reason if its monitor dies", async () => {
    const world = new World(ordinary, { ".env": "TOKEN=hidden-canary\n", shown: "shown-canary\n" }).inVm();
    const flags = world.policy({ limits: { disk: "4MiB" } });
    const { live, helpers, monitor, disk } = await idleVm(
      world,
      "cp .env shown ~; echo more >> .env; sync -f ~",
      flags,
    );
    expect(["hidden-canary", "shown-canary"].map((text) => holds(disk, text))).toEqual([false, true]);
    process.kill(monitor, "SIGKILL");
    await expectLoss(world, live, /The VM ended unexpectedly/);
    expect(helpers.filter(isAlive)).toEqual([]);
  });

  it("that hangs ends the run with a reason and a whole record, and keeps what it had stored", async () => {
    const world = new World(ordinary).inVm();
    const { live, helpers, monitor } = await idleVm(world, "echo kept > note; sync -f ~");
    process.kill(monitor, "SIGSTOP");
    await expectLoss(world, live, /its guest hung/);
    expect(helpers.filter(isAlive)).toEqual([]);
    expect((await world.ok("diff")).stdout).toContain("+kept");
  });

  it("boots a kernel that the policy names, saves nothing of a run, mends a damaged cache, and reports a panic", async () => {
    const world = withoutBuiltGuest(new World(ordinary)).inVm();
    // A cache of its own, to damage.
    world.env.CORDON_HOME = join(world.root, "own-state");
    const cache = join(world.env.CORDON_HOME, "cache/vm");
    cpSync(GUEST_KERNEL, join(world.home, "kernel"), { recursive: true });
    world.write({ "../panic.c": readFileSync(join(import.meta.dirname, "../vm/panic-on-request.c")) });
    world.env.CC = `cc ${world.home}/panic.c`;
    await world.host("cd ~/kernel; for name in *.ko; do mv $name $(echo $name | cut -d- -f2-); done");
    const flags = world.policy({ vm: { kernel: "kernel/vmlinuz", modules: "kernel" }, limits: { memory: "128MiB" } });
    expect(await world.run("echo run-canary > note; uname -r", flags)).toMatchObject({
      stdout: `${guestRelease()}\n`,
      stderr: expect.stringContaining("booting"),
    });
    const saved = join(cache, "guests", readdirSync(join(cache, "guests"))[0]);
    const files = readdirSync(saved).map((name) => join(saved, name));
    for (const text of ["run-canary", world.root]) expect(files.filter((path) => holds(path, text))).toEqual([]);
    expect(files.some((path) => holds(path, guestRelease()))).toBe(true);

    // Damage that leaves no trace on the file, as a failing disk's would, shows only when the guest is restored.
    const manifest = JSON.parse(readFileSync(join(saved, "manifest.json"), "utf8"));
    for (const name of Object.keys(manifest.marks).filter((name) => !name.endsWith(".json"))) {
      writeFileSync(join(saved, name), Buffer.alloc(Math.min(4096, statSync(join(saved, name)).size), 7), {
        flag: "r+",
      });
      manifest.marks[name] = byStamp(join(saved, name));
    }
    writeFileSync(join(saved, "manifest.json"), JSON.stringify(manifest));
    await world.host(`for copy in ${cache}/given-kernels/*/vmlinuz; do echo damaged > $copy; done`);
    const live = await world.start("echo kept > note; sync -f ~; echo ready; read; touch /tmp/panic; sleep 600", flags);
    expect(live.stderr).toMatch(/guest kernel[\s\S]*booting/);

    live.type("\n");
    await expectLoss(world, live, /its kernel panicked/);
    expect((await world.ok("diff")).stdout).toContain("+kept");
  });

  it("that cannot be had is never replaced by a container", async () => {
    const world = new World(ordinary, { "../not-a-kernel": "text" }).inVm();
    const refusals: [object, RegExp][] = [
      [{ vm: { kernel: "not-a-kernel" } }, /is not a Linux kernel/],
      [
        { vm: { kernel: join(world.state, "cache/vm/kernel/vmlinuz") }, limits: { memory: "128MiB" } },
        /did not boot[\s\S]*could not find the disk/,
      ],
    ];
    if (isEmulated) refusals.push([{ profile: "production" }, /would be emulated[\s\S]*emulation: accept/]);
    for (const [policy, reason] of refusals) {
      const result = await world.run("echo ran", world.policy({ ...policy }));
      expect(result).toMatchObject({ code: 125, stdout: "", stderr: expect.stringMatching(reason) });
    }
    expect(await world.json("ls")).toEqual([]);
  });

  it("is described by doctor, with what it lacks, the age of its kernel, and what was never run", async () => {
    const world = new World(ordinary).inVm();
    const checks = async (env = {}) => {
      const { stdout } = await world.cordon(["doctor", "--json"], { env });
      return Object.fromEntries(JSON.parse(stdout).map((check) => [check.id, check]));
    };
    const found = await checks();
    expect(found["guest-kernel"].detail).toMatch(new RegExp(`^Linux ${guestRelease()}, built \\d+ days? ago`));
    expect(found["not-run"].detail).toContain("Firecracker: not run");
    expect(found.vm.detail).toContain(isEmulated ? "emulated" : "KVM");
    expect((await checks({ CC: "no-such-compiler" })).vm).toEqual(found.vm);
    withoutBuiltGuest(world);
    expect((await checks({ CC: "no-such-compiler" })).vm).toMatchObject({
      status: "limited",
      remedy: expect.stringContaining("apt install"),
    });
  });
});
