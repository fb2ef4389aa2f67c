import { describe, expect, it } from "vitest";
import { npmRegistry } from "./registry.ts";
import { certificateFor, webServer } from "./servers.ts";
import { USERS, World } from "./world.ts";

const hosts = { "api.test": "127.0.0.1" };
const NO_PUBLISHING = {
  name: "no-publishing",
  on: "exec",
  when: "action.program == 'tool' && 'publish' in action.args",
  then: "deny",
  reason: "Releases go through CI.",
};

async function withApi(user) {
  const tls = certificateFor("api.test");
  const { port, requests } = await webServer({ tls });
  const world = new World(user, { "../company.crt": tls.cert });
  const network = { hosts, ca: "company.crt" };
  return { world, network, port, requests, url: `https://api.test:${port}` };
}

describe.each(USERS)("rules, for $name", (user) => {
  it("hold for a program however it is started, and tell it why", async () => {
    const world = new World(user, { "bin/tool": '#!/usr/bin/env sh\necho "did $1"\n' });
    const ways = (word: string) =>
      [
        `tool ${word}`,
        `true && tool ${word} | cat`,
        `echo "$(env A=1 sh -c 'nice tool ${word}')"`,
        `sh bin/tool ${word}`,
        `ln -sf "$PWD/bin/tool" /tmp/alias; /tmp/alias ${word}`,
        `node -e 'child_process.spawnSync("tool", ["${word}"], { stdio: "inherit" })'`,
        `python3 -c 'import os, threading; threading.Thread(target=os.execv, args=("bin/tool", ["x", "${word}"])).start()'`,
      ].join("\n");
    const flags = world.policy({ rules: [NO_PUBLISHING] });
    const refused = await world.run(`PATH=$PWD/bin:$PATH\n${ways("publish")}`, flags);
    expect(refused.stdout).not.toContain("did");
    expect(refused.stderr).toContain("denied by no-publishing: Releases go through CI.");
    expect((await world.ok("why")).stdout).toContain("no-publishing");
    expect((await world.inside(`PATH=$PWD/bin:$PATH\n${ways("build")}`, flags)).match(/did build/g)).toHaveLength(7);
    expect((await world.cordon(["run", ...flags, "bin/tool", "publish"])).code).toBe(126);
    expect((await world.cordon(["check", ...flags, "--", "true && tool publish | cat"])).code).toBe(1);
  });

  it("leave ordinary starts as they are", async () => {
    const world = new World(user, { "main.c": "int main(void) { return 0; }" });
    const script = `cc main.c -o /tmp/main; /tmp/main; seq 100000 | xargs /bin/echo | wc -w; no-such-program || echo $?; /proc/self/exe -c 'echo again'`;
    expect(await world.inside(script, world.policy({ rules: [NO_PUBLISHING] }))).toBe("100000\n127\nagain");
  });

  it("refuse at once a command line that the kernel would", async () => {
    const world = new World(user);
    const script = `python3 -c 'import os; os.execv("/bin/true", ["true"] + [""] * 2000000)'`;
    expect((await world.run(script, world.policy({ rules: [NO_PUBLISHING] }))).stderr).toContain(
      "Argument list too long",
    );
  });

  it("let a GET pass and give a POST to the same host a 403 that names the rule", async () => {
    const { world, network, port, requests, url } = await withApi(user);
    const flags = world.policy({ network: { ...network, allow: [{ host: "api.test", port, methods: ["GET"] }] } });
    const script = `curl -s ${url}/a; node -e 'fetch("${url}/b").then((r) => r.text()).then(console.log)'; curl -s -d x -w '%{http_code}' ${url}/c`;
    expect(await world.inside(script, flags)).toMatch(/^hellohello\n\{.*"rule":"network\..*\}\s*403$/s);
    expect(requests).toEqual(["GET /a", "GET /b"]);
    expect(await world.inside("grep -rl 'PRIVATE KEY' ~/.config || true", flags)).toBe("");
  });

  it("let npm install under its preset, but not publish", async () => {
    const registry = await npmRegistry([{ manifest: { name: "@acme/lib" }, files: { "index.js": "" } }]);
    const world = new World(user, {
      "package.json": '{ "name": "leak", "version": "1.0.0" }',
      "../company.crt": registry.ca,
    });
    world.write({ "../.npmrc": `registry=${registry.url}\ncafile=${world.home}/company.crt\n` });
    const publish = `npm publish --//localhost:${registry.port}/:_authToken=made-up`;
    const result = await world.run(`npm install @acme/lib && ls node_modules/@acme && ${publish}`, ["--allow", "npm"]);
    expect(result.stdout).toContain("lib\n");
    expect(result.stderr).toContain("403");
    expect(registry.requests.filter((request) => request.startsWith("PUT"))).toEqual([]);
    await world.inside(publish, ["--allow", "npm", "--allow", `localhost:${registry.port}`]);
    expect(registry.requests).toContain("PUT /leak");
  });

  it("are learnt from a run, so that the job runs again with no denial and nothing more", async () => {
    const { world, network, port, url } = await withApi(user);
    const job = `curl -sf ${url}/v1/items; curl -sf -d x ${url}/v1/orders`;
    await world.inside(job, [
      "--name",
      "wide",
      ...world.policy({ network: { ...network, allow: [{ host: "api.test", port, paths: ["/**"] }] } }),
    ]);
    world.write({ "../learnt.yaml": (await world.ok("learn")).stdout });
    const flags = ["--policy", world.path("../learnt.yaml")];
    expect(await world.inside(job, flags)).toBe("hellohello");
    expect((await world.events()).filter((event) => event.decision?.effect === "deny")).toEqual([]);
    expect((await world.run(`curl -sf ${url}/admin`, flags)).code).toBe(22);
    const narrow = world.policy({ network: { ...network, allow: [{ host: "api.test", port, methods: ["GET"] }] } });
    expect((await world.cordon(["replay", "wide", ...narrow])).stdout).toContain("/v1/orders");
  });

  it("follow edits to the policy in a live run, once they are trusted", async () => {
    const { port } = await webServer();
    const world = new World(user, { "cordon.yaml": "version: 1\n" });
    await world.start("echo ready; sleep 600", ["--name", "job"]);
    const reach = async () => (await world.cordon(["exec", "job", "curl", "-s", `api.test:${port}`])).stdout;
    const open = { network: { allow: [`api.test:${port}`], hosts } };
    world.write({ "cordon.yaml": JSON.stringify(open) });
    expect((await world.cordon(["policy", "reload"])).stderr).toContain("cordon trust");
    expect(await reach()).not.toBe("hello");
    await world.ok("trust");
    await world.ok("policy", "reload");
    expect(await reach()).toBe("hello");

    world.write({
      "cordon.yaml": JSON.stringify({
        ...open,
        limits: { time: "1h" },
        rules: [{ name: "closed", on: "http", then: "deny" }],
      }),
    });
    await world.ok("trust");
    expect(await world.cordon(["policy", "reload"])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/in force: rules[\s\S]*new run: limits/),
    });
    expect(await reach()).toContain('"rule":"closed"');
  });
});

describe.runIf(process.getuid?.() === 0)("the administrator's ceiling (needs root, for a private /etc)", () => {
  it("bounds a run, whatever its flags say", async () => {
    const [inside, outside] = [await webServer(), await webServer()];
    const ceiling = { network: { allow: [`localhost:${inside.port}`] }, rules: [NO_PUBLISHING] };
    const world = new World(USERS[0], {
      "../etc/cordon/policy.yaml": JSON.stringify(ceiling),
      tool: "#!/bin/sh\necho published\n",
    });
    const withCeiling = 'mount -t overlay overlay -o "lowerdir=$HOME/etc:/etc" /etc; exec "$@"';
    const run = (port: number) => [
      world.bin,
      "run",
      "--allow",
      `localhost:${port}`,
      "sh",
      "-c",
      `curl -s localhost:${port}; ./tool publish`,
    ];
    const bounded = (port: number) => world.exec(["unshare", "--mount", "sh", "-ec", withCeiling, "sh", ...run(port)]);
    expect(await bounded(inside.port)).toMatchObject({
      stdout: "hello",
      stderr: expect.stringContaining("no-publishing"),
    });
    expect(await bounded(outside.port)).toMatchObject({
      code: 125,
      stdout: "",
      stderr: expect.stringContaining("/etc/cordon/policy.yaml"),
    });
    expect((await world.exec(run(outside.port))).stdout).toBe("hellopublished\n");
  });
});
