// The examples of running commands, and of the policy around them.
import { createServer } from "node:net";
import { expect, test } from "vitest";
import { nextAsk } from "../../e2e/mcp-support.ts";
import { listen, webServer } from "../../e2e/servers.ts";
import { filled, Reader, shown } from "../reader.ts";

async function freePort() {
  const server = createServer();
  const port = await listen(server);
  await new Promise((done) => server.close(done));
  return port;
}

export function runExamples() {
  const policy = shown("docs/policy.md", "confirm-deletes");
  const trusting = shown("docs/policy.md", "cordon trust");
  test("a project's policy is trusted, shown and asked about an action", async () => {
    const [, effective, verdict] = await new Reader({ "cordon.yaml": policy }).follow(trusting);
    expect([effective, verdict]).toEqual([expect.stringContaining("confirm-deletes"), expect.stringMatching(/^allow/)]);
  });

  const importing = shown("docs/policy/import.md", "policy import");
  test("another sandbox's settings become a policy", async () => {
    const settings = {
      network: { allowedDomains: ["example.com"], deniedDomains: [] },
      filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
    };
    const reader = new Reader({ "../.srt-settings.json": JSON.stringify(settings) });
    await reader.follow(importing);
    expect(reader.read("imported.yaml")).toContain("example.com");
  });

  const rules = shown("docs/policy/rules.md", "no-publishing");
  const checking = shown("docs/policy/rules.md", "cordon check");
  test("check exits 0, 1 or 2 as the page's rules allow, deny or ask", async () => {
    const reader = new Reader({
      "cordon.yaml": `${rules}network: { allow: [api.example.com] }
capabilities: { billing: { kind: http, url: "https://billing.example.com", credential: { env: KEY } } }
mcp: { files: { command: [cat], tools: [read_file] }, search: { command: [cat] } }`,
    });
    await reader.ok("trust");
    await reader.follow(checking, { "check POST": 2, "npm publish": 1, files__write_file: 1, "--server search": 1 });
  });

  const looking = shown("docs/isolation.md", "cordon doctor");
  test("doctor passes, and HOME inside has the project but no key", async () => {
    const [, home] = await new Reader({ "../.ssh/id_ed25519": "canary" }).follow(looking);
    expect([home.split("\n").includes("app"), home.includes(".ssh")]).toEqual([true, false]);
  });

  const network = shown("docs/network.md", "--publish");
  test("a run installs, another serves a port, and that one is widened", async () => {
    const [reader, port] = [await new Reader().withRegistry(), await freePort()];
    const [installed, tested] = await reader.follow(network, {
      async "--publish"(command) {
        await reader.background(filled(command, { 3000: `${port}:3000` }), "ready");
        expect(await (await fetch(`http://127.0.0.1:${port}`)).text()).toBe("hello");
      },
    });
    expect([installed, tested]).toEqual([expect.stringContaining("added 1"), expect.stringContaining("passed")]);
    expect(await reader.events("--type", "policy.allow")).toMatchObject([{ entry: "cdn.example.com" }]);
  });

  const answering = shown("docs/policy/approvals.md", "cordon approve");
  test("asks are listed, approved once and for the run, and denied", async () => {
    const [reader, { port, requests }] = [new Reader(), await webServer()];
    const flags = reader.policy({
      network: { allow: [`localhost:${port}`] },
      rules: [{ name: "ask-first", on: "http", then: "ask" }],
    });
    const run = await reader.start(`echo ready; for path in a a a b; do curl -s localhost:${port}/$path; done`, flags);
    await nextAsk(reader);
    const answer = async (command) => reader.whole(filled(command, { ID: (await nextAsk(reader)).id }));
    const [listed] = await reader.follow(answering, { " ID ": answer });
    await run.done;
    expect([listed, requests]).toEqual([expect.stringContaining("ask-first"), Array(3).fill("GET /a")]);
  });

  const applying = shown("docs/workspace.md", "cordon undo");
  test("a change is shown, applied and taken back", async () => {
    const reader = await new Reader().commitAll();
    await reader.inside("echo new > new.txt");
    const [stat, patch] = await reader.follow(applying, {
      async "cordon undo"(command) {
        expect(reader.read("new.txt")).toBe("new\n");
        await reader.whole(command);
      },
    });
    expect([stat.includes("new.txt"), patch.includes("+new"), reader.has("new.txt")]).toEqual([true, true, false]);
  });

  const consoles = shown("docs/console.md", "cordon ui");
  test("the console prints a link that serves its page", async () => {
    const reader = new Reader();
    await reader.inside("true", ["--name", "job"]);
    await reader.follow(filled(consoles, { 7411: await freePort() }), {
      async "cordon ui"(command) {
        const { stdout, stderr } = await reader.background(command, /http:\S+\n/);
        expect(await (await fetch(/http:\S+/.exec(stdout + stderr)[0])).text()).toContain("<title>");
      },
    });
  });
}
