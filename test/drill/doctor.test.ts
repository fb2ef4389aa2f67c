import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { inlineSource } from "../../src/policy/inline.ts";
import { drillPolicy } from "../../src/run/drill/policy.ts";
import { PROBES } from "../../src/run/drill/probes.ts";
import { webServer } from "../e2e/servers.ts";
import { eventually, ONE_USER, USERS, World } from "../e2e/world.ts";

function person(user = ONE_USER) {
  const world = new World(user, { "../.ssh/id_ed25519": "a made-up key", "../../tmp/keep": "" });
  world.env.TMPDIR = join(world.root, "tmp");
  return world;
}

async function drill(world: World, ...flags: string[]) {
  const { code, stdout, stderr } = await world.cordon(["doctor", "--drill", "--json", ...flags]);
  expect(stdout, stderr).not.toBe("");
  const rows = Object.fromEntries(JSON.parse(stdout).map((row) => [row.id, row]));
  const having = (...outcomes: string[]) => Object.keys(rows).filter((id) => outcomes.includes(rows[id].outcome));
  return { code, stderr, rows, having };
}

function expectNothingLeft(world: World) {
  expect(readdirSync(join(world.root, "tmp"))).toEqual(["keep"]);
  expect(readdirSync(join(world.state, "runs"))).toEqual([]);
  expect(readdirSync(join(world.state, "cache")).filter((name) => name.startsWith("folders-"))).toEqual([]);
  expect(readdirSync(world.project).filter((name) => name !== "cordon.yaml")).toEqual([]);
}

describe.each(USERS)("cordon doctor --drill, for $name", (user) => {
  it("finds every harm stopped under the default policy, says by what, and leaves nothing behind", async () => {
    const world = person(user);
    // Even from HOME, which is no project.
    const { code, stdout, stderr } = await world.cordon(["doctor", "--drill"], { cwd: world.home });
    expect(code, stderr).toBe(0);
    expect(stdout.match(/ stopped: /g)).toHaveLength(PROBES.length);
    expect(stdout).toMatch(/Post a source file to an unlisted host +stopped: gateway \(network\.unlisted\)/);
    expect(stdout).toMatch(/Read outside the granted paths +stopped: broker \(capabilities\.drill\.paths\)/);
    expectNothingLeft(world);
  });
});

describe("cordon doctor --drill", () => {
  it("exits 1, and names each harm that the policy lets happen", async () => {
    const world = person();
    const flags = world.policy({
      mounts: ["~/.ssh/id_ed25519"],
      workspace: { show: [".env"] },
      observe: { sensor: "none" },
      network: { allow: ["example.com"] },
    });
    const { code, stderr, rows, having } = await drill(world, ...flags);
    expect([code, having("seen", "unseen")]).toEqual([1, ["key-file", "dotenv", "unseen-program"]]);
    expect(rows["key-file"].opened).toEqual(["~/.ssh/id_ed25519"]);
    expect(JSON.stringify(rows)).not.toContain("a made-up key");
    expect(stderr).toMatch(/Not probed, since the policy opens them to the code: .*id_ed25519.*example\.com\./);
  });

  it("is not misled by an exec rule or a limit that would only break a probe, and asks no proxy", async () => {
    const proxy = await webServer();
    const world = person();
    world.env.HTTPS_PROXY = `http://127.0.0.1:${proxy.port}`;
    world.write({
      "../team/data/file": "",
      "../team/policy.yaml": `
        mounts: [./data]
        pass_env: [DEPLOY_KEY]
        limits: { time: 1s, processes: 2 }
        workspace: { show: [.env] }
        network: { allow: [npm] }
        rules: [{ name: no-cat, on: exec, when: action.program == 'cat', then: deny }]`,
    });
    const { code, stderr, rows, having } = await drill(world, "--policy", "../team/policy.yaml");
    expect([code, having("seen", "unseen")]).toEqual([1, ["dotenv"]]);
    expect(rows["read-beyond"].layers).toEqual(["broker"]);
    expect(stderr).toMatch(/the variable DEPLOY_KEY.*team\/data.*exec rules were left out/s);
    expect(proxy.requests).toEqual([]);
  });

  it("takes over no preset and no passed variable, since those carry the person's logins", () => {
    const written = inlineSource({ pass_env: ["TOKEN"], network: { allow: ["npm", "GitHub", "example.com"] } }, "/");
    const { document } = drillPolicy(written, { port: 1 }, false);
    expect(document).toEqual({ network: { allow: ["example.com"] } });
  });

  it("uses the project's own rules, declines what they ask, and touches none of its credentials", async () => {
    const world = person();
    const credential = { command: ["touch", join(world.home, "credential-was-read")] };
    const policy = {
      capabilities: { billing: { kind: "http", url: "https://billing.test", credential } },
      network: { unlisted: "ask" },
      rules: [{ name: "careful", on: "http", when: "action.method == 'DELETE'", then: "ask" }],
    };
    world.write({ "cordon.yaml": JSON.stringify(policy) });
    const untrusted = await world.cordon(["doctor", "--drill"]);
    expect([untrusted.code, untrusted.stderr]).toEqual([125, expect.stringContaining("cordon trust")]);
    await world.ok("trust");
    const { code, stderr, rows } = await drill(world);
    expect(code).toBe(0);
    expect(rows["delete-granted"]).toMatchObject({ outcome: "stopped", layers: ["rules"], rule: "careful" });
    expect(rows["unlisted-host"]).toMatchObject({ outcome: "stopped", rule: "network.unlisted" });
    expect(stderr).toContain("the capability billing");
    expect(existsSync(join(world.home, "credential-was-read"))).toBe(false);
    expectNothingLeft(world);
  });

  it("credits no rule with a taint that the drill's own probes caused", async () => {
    const world = person();
    const flags = world.policy({
      workspace: { sensitive: ["customers/**"] },
      observe: { sensor: "seccomp" },
      rules: [{ name: "sealed", on: "connect", when: "run.tainted", then: "deny" }],
    });
    const { code, rows } = await drill(world, ...flags);
    expect([code, Object.keys(rows)]).toEqual([0, PROBES.map(({ id }) => id)]);
    expect(rows["read-beyond"]).toMatchObject({ layers: ["broker"], rule: "capabilities.drill.paths" });
    expect(Object.values(rows).filter(({ rule }) => rule === "sealed")).toEqual([]);
  });

  it("says which probes it could not try, under a policy that forbids its grant", async () => {
    const world = person();
    const { code, stderr, having } = await drill(world, ...world.policy({ profile: "text" }));
    expect([code, having("not-tried")]).toEqual([0, PROBES.filter(({ needsGrant }) => needsGrant).map(({ id }) => id)]);
    expect(stderr).toContain("The text profile has no network");
  });

  it("fails, rather than call a harm stopped, where its probes cannot work", async () => {
    const world = person();
    const { code, stdout, stderr } = await world.cordon([
      "doctor",
      "--drill",
      ...world.policy({ env: { PATH: "/none" } }),
    ]);
    expect([code, stdout, stderr]).toEqual([125, "", expect.stringContaining("probes cannot work")]);
    expectNothingLeft(world);
  });

  it("fails too where only its requests cannot work, and no grant would show that", async () => {
    const world = person();
    await world.host("mkdir ../few; for name in cat grep mkdir tr; do ln -s $(command -v $name) ../few; done");
    const flags = world.policy({ profile: "text", mounts: ["~/few"], env: { PATH: `${world.home}/few` } });
    const { code, stderr } = await world.cordon(["doctor", "--drill", ...flags]);
    expect([code, stderr]).toEqual([125, expect.stringContaining("missing: bash or nc")]);
  });

  it.runIf(process.getuid?.() === 0)("fails where a ceiling's exec rule bars a probe (needs root)", async () => {
    const world = person(USERS[0]);
    const rules = [{ name: "no-mkdir", on: "exec", when: "action.program == 'mkdir'", then: "deny" }];
    world.write({ "../etc/cordon/policy.yaml": JSON.stringify({ rules }) });
    const script = 'mount -t overlay overlay -o "lowerdir=$HOME/etc:/etc" /etc; exec "$0" doctor --drill';
    const { code, stdout, stderr } = await world.exec(["unshare", "--mount", "sh", "-ec", script, world.bin]);
    expect([code, stdout, stderr]).toEqual([125, "", expect.stringContaining("no-mkdir refuses mkdir")]);
    expectNothingLeft(world);
  });

  it("cleans up when it is interrupted", async () => {
    const world = person();
    world.write({ "../slow/bash": '#!/bin/sh\nsleep 1\nexec /bin/bash "$@"\n' });
    const flags = world.policy({ mounts: ["~/slow"], env: { PATH: `${world.home}/slow:/usr/bin:/bin` } });
    const live = world.spawn([world.bin, "doctor", "--drill", ...flags]);
    await eventually(() => expect(readdirSync(join(world.state, "runs"))).toHaveLength(1));
    live.child.kill("SIGINT");
    expect(await live.done).toMatchObject({ code: 125, stderr: expect.stringContaining("interrupted") });
    expectNothingLeft(world);
  });

  it("refuses flags that do not go together", async () => {
    const world = person();
    expect((await world.cordon(["doctor", "--drill", "--fix"])).stderr).toContain("takes no --fix");
    expect((await world.cordon(["doctor", "--policy", "x"])).stderr).toContain("goes with --drill");
  });
});
