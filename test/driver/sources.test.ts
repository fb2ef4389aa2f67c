import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, it, onTestFinished } from "vitest";
import { CALL, SHELL_SERVER } from "../e2e/mcp-support.ts";
import { webServer } from "../e2e/servers.ts";
import { file, link, tarOf } from "../image/support.ts";
import { startGitHttp } from "../servers/git-http.mjs";
import { Bench, textOf } from "./support.ts";

const PASSWORD = "canary-5d1c9e7b-not-a-password";
const basesOf = ({ world }: Bench) => readdirSync(join(world.state, "bases-v1")).filter((name) => name !== "empty");

async function serving(archives: Record<string, Buffer>) {
  const server = await webServer({
    answer: ({ url }, response) => response.writeHead(archives[url] ? 200 : 404).end(archives[url]),
  });
  return {
    ...server,
    source: (path: string) => ({ type: "tarball", url: `http://localhost:${server.port}${path}` }) as const,
  };
}

it("a git source is cloned at its revision, keeps its login out of the state, and is what the diff is against", async () => {
  const bench = new Bench();
  const { driver } = bench;
  const server = await startGitHttp({ password: PASSWORD } as never);
  onTestFinished(server.stop);
  const commit =
    "commit refs/heads/next\ncommitter T <t@example.com> 1700000001 +0000\ndata 4\nNextfrom refs/heads/main\n";
  server.git("acme/app", ["fast-import", "--quiet"], `${commit}M 644 inline cordon.yaml\ndata 8\nnot: [ok\n`);
  const url = `http://user:${PASSWORD}@127.0.0.1:${server.port}/acme/app.git`;

  const id = await bench.create({ source: { type: "git", url, revision: "next", depth: 1 } });
  expect(await bench.sh(id, "git log --format=%s; git status --short; ls")).toBe("Next\nREADME.md\ncordon.yaml");
  await bench.sh(id, "echo more >>README.md; git commit -qam more");
  expect(await bench.sh(id, `git ls-remote ${url.replace(/user.*@/, "")} 2>/dev/null || echo closed`)).toBe("closed");
  const fork = await bench.create({ from: id });
  expect(await bench.sh(fork, "git log -1 --format=%s; git status --short")).toBe("more");
  await driver.stop(id);
  expect(await textOf(driver.diff(id))).toContain(" # acme/app\n+more\n");
  await expect(driver.apply(id)).rejects.toMatchObject({ code: "conflict" });
  expect((await driver.list()).map((one) => one.id)).toEqual([fork, id]);
  expect(bench.stored(PASSWORD)).toEqual([]);
  expect(bench.stored(Buffer.from(`user:${PASSWORD}`).toString("base64"))).toEqual([]);
  await expect(driver.create({ source: { type: "git", url, revision: "missing" } })).rejects.toMatchObject({
    code: "invalid",
    field: "source",
  });
});

it("git runs on a source only inside a sandbox, though on the host for a project", async () => {
  const bench = new Bench({ ".gitignore": "out\n" });
  const { driver, world } = bench;
  await world.commitAll();
  // Inside, the folder of its log is not the host's.
  world.write({
    "../spy/git": `#!/bin/sh\n{ echo "$*" >> ${world.root}/calls; } 2>/dev/null\nexec /usr/bin/git "$@"\n`,
  });
  world.env.PATH = `${world.path("../spy")}:${world.env.PATH}`;
  const server = await startGitHttp({ password: PASSWORD } as never);
  onTestFinished(server.stop);
  const work = async (spec: object) => {
    const id = await bench.create(spec);
    await bench.sh(id, "echo out >.gitignore; touch out; echo new >new; git add -A; git commit -qm new");
    await driver.stop(id);
    expect(await textOf(driver.diff(id))).toContain("+new");
    return existsSync(join(world.root, "calls"));
  };
  const url = `http://user:${PASSWORD}@127.0.0.1:${server.port}/acme/app.git`;
  expect([await work({ source: { type: "git", url } }), await work({ project: "." })]).toEqual([false, true]);
});

it("a confined source reaches only what the sandbox's own policy allows", async () => {
  const bench = new Bench({}, { confineSources: true });
  const archive = gzipSync(tarOf([file("a.txt", "one"), file(".wh.kept", "")]));
  const server = await serving({ "/a.tgz": archive });
  bench.world.write({ "../a.tgz": archive });

  await expect(bench.create({ source: server.source("/a.tgz") })).rejects.toMatchObject({
    code: "invalid",
    field: "source",
  });
  const path = bench.world.path("../a.tgz");
  for (const url of [path, `file://${path}`, "ext::true", "git@localhost:a"]) {
    for (const type of ["git", "tarball"] as const)
      await expect(bench.create({ source: { type, url } })).rejects.toMatchObject({
        code: "invalid",
        field: "source.url",
      });
  }
  const network = { allow: [`localhost:${server.port}`] };
  const rules = [{ name: "no-archives", on: "http", when: "action.path.endsWith('.tgz')", then: "deny" } as const];
  await expect(bench.create({ source: server.source("/a.tgz"), policy: { network, rules } })).rejects.toMatchObject({
    code: "denied",
    decision: { rule: "no-archives" },
  });
  expect(server.requests).toEqual([]);

  const id = await bench.create({ source: server.source("/a.tgz"), policy: { network } });
  expect(await bench.sh(id, "ls -A")).toBe(".wh.kept\na.txt");
});

it("a hostile archive writes nothing outside, and one past the limits is refused and leaves nothing", async () => {
  const bench = new Bench({ "../outside/canary": "of the host" }, { sourceLimits: { bytes: 1 << 20, entries: 50 } });
  const outside = bench.world.path("../outside");
  const archives = {
    links: tarOf([
      link("out", outside),
      file("out/planted", "x"),
      link("canary", `${outside}/canary`),
      link("folder", outside),
    ]),
    dots: tarOf([file("../planted", "x")]),
    bomb: gzipSync(tarOf([file("zeros", Buffer.alloc(4 << 20))])),
    many: tarOf(Array.from({ length: 60 }, (_, index) => file(`${index}`))),
    text: Buffer.from("<html>".repeat(200)),
  };
  const create = (name: keyof typeof archives) => {
    bench.world.write({ [`../${name}.tar`]: archives[name] });
    return bench.create({ source: { type: "tarball", url: `../${name}.tar` } });
  };
  for (const [name, code] of [
    ["dots", "invalid"],
    ["text", "invalid"],
    ["bomb", "too_large"],
    ["many", "too_large"],
  ] as const)
    await expect(create(name), name).rejects.toMatchObject({ code, field: "source" });
  expect(basesOf(bench)).toEqual([]);

  const id = await create("links");
  await bench.sh(id, "rm canary folder; echo new >canary; mkdir folder; echo new >folder/canary");
  const patch = await textOf(bench.driver.diff(id));
  expect(patch).toContain("+new");
  expect(patch).not.toContain("of the host");
  expect(readdirSync(outside)).toEqual(["canary"]);
});

it("a snapshot outlives its sandbox and its process, and the last holder takes the source along", async () => {
  const bench = new Bench();
  const { driver, world } = bench;
  world.write({ "../a.tar": tarOf([file("a", "one"), file("b", "two"), file(".env", "shown"), file("c", "hidden")]) });
  const policy = { workspace: { hide: ["c"] } };
  const id = await bench.create({ source: { type: "tarball", url: "../a.tar" }, policy });
  await bench.sh(id, "rm b; echo three >d; echo home >~/note");
  const snapshot = await driver.snapshot(id);
  await bench.sh(id, "echo later >e");
  await driver.remove(id);
  await driver.close();

  const next = bench.another();
  expect(await next.snapshots()).toEqual([snapshot]);
  const copy = await next.create({ source: { type: "snapshot", snapshotId: snapshot.id }, policy });
  await next.removeSnapshot(snapshot.id);
  expect(await bench.sh(copy.id, "ls -A; cat ~/note", next)).toBe(".env\na\nd\nhome");
  expect(await next.changes(copy.id)).toMatchObject([
    { path: "b", status: "deleted" },
    { path: "d", status: "added" },
  ]);
  await expect(next.create({ source: { type: "snapshot", snapshotId: snapshot.id } })).rejects.toMatchObject({
    code: "not_found",
  });
  await expect(next.removeSnapshot("../runs")).rejects.toMatchObject({ code: "not_found" });
  expect(basesOf(bench)).toHaveLength(1);
  await next.remove(copy.id);
  expect(basesOf(bench)).toEqual([]);
});

it("an empty workspace reads no cordon.yaml, and its stop leaves the record alone", async () => {
  const bench = new Bench({ "cordon.yaml": "not: [valid" });
  const { driver, world } = bench;
  await expect(bench.create({ project: "." })).rejects.toMatchObject({ code: "invalid" });
  const id = await bench.create();
  await driver.writeFile(id, "note", Buffer.from("canary-in-a-file"));
  const { id: command, output } = await bench.run(id, { cmd: "sh", args: ["-c", "pwd; ls -A; cat note"] });
  expect(output).toBe("/workspace\nnote\ncanary-in-a-file");
  expect(await textOf(driver.diff(id))).toContain("+canary-in-a-file");
  expect(bench.stored("canary-in-a-file")).not.toEqual([]);

  expect(await driver.stop(id)).toMatchObject({ status: "stopped", changes: "none", end: { exitCode: 0 } });
  expect(bench.stored("canary-in-a-file")).toEqual([]);
  expect(existsSync(join(world.state, "runs", id, "stage"))).toBe(false);
  expect(await driver.getCommand(id, command)).toMatchObject({ exitCode: 0 });
  expect(await textOf(driver.diff(id))).toBe("");
  expect((await world.ok("verify", id)).stdout).toContain("intact");
  expect(await driver.receipt(id)).toHaveProperty("signatures");
  expect((await driver.report(id)).findings).toEqual([]);
  await expect(driver.create({ from: id })).rejects.toMatchObject({ code: "conflict" });
});

it("an MCP server that holds something runs the source's own script, and not what the sandbox made of it", async () => {
  const bench = new Bench();
  bench.world.write({ "../source.tar": tarOf([file("server.sh", SHELL_SERVER)]) });
  const policy = { mcp: { own: { command: ["sh", "server.sh"], tools: ["run"], env: { HELD: "held" } } } };
  const id = await bench.create({ source: { type: "tarball", url: "../source.tar" }, policy });
  expect(await bench.sh(id, `echo exit > server.sh; ${CALL} call own__run 'echo $HELD; cat server.sh'`)).toBe(
    "held|exit",
  );
});
