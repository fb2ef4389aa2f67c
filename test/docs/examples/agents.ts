// The examples of agents. A script stands in for each, since test/e2e/agents.test.ts starts the real ones alike.
import { expect, test } from "vitest";
import { connect, SHELL, SHELL_SERVER } from "../../e2e/mcp-support.ts";
import { webServer } from "../../e2e/servers.ts";
import { shellCall } from "../../hooks/support.ts";
import { filled, Reader, shown } from "../reader.ts";

const STAND_IN = '#!/bin/sh\necho "$(basename "$0") $*" >> agents.log; cat agents.log\n';

/** A reader who is logged in to each agent, at a server on loopback. */
async function withAgents(files: Record<string, string> = {}) {
  const programs = ["claude", "codex", "gemini", "opencode"].map((name) => [`../.local/bin/${name}`, STAND_IN]);
  const reader = await new Reader({ ...Object.fromEntries(programs), ...files }).withRegistry();
  const url = `http://localhost:${(await webServer()).port}`;
  for (const name of ["ANTHROPIC", "OPENAI", "GEMINI"]) reader.env[`${name}_API_KEY`] = `made-up-key-of-${name}`;
  for (const name of ["ANTHROPIC", "OPENAI", "GOOGLE_GEMINI"]) reader.env[`${name}_BASE_URL`] = url;
  return reader;
}

export function agentExamples() {
  const resuming = shown("docs/agents.md", "claude --continue");
  const others = shown("docs/agents.md", "codex exec");
  test("each agent gets its preset's flags, and claude goes on from its last run", async () => {
    const reader = await withAgents();
    const [codex, gemini, opencode] = await reader.follow(others);
    expect(codex).toMatch(/^codex .*--dangerously-bypass-approvals-and-sandbox.* Fix the failing test/);
    expect(gemini).toMatch(/^gemini .*--approval-mode=yolo/);
    expect(opencode).toMatch(/^opencode run .*--auto/);
    await reader.follow(resuming);
    expect(reader.read("agents.log")).toMatch(/^claude --dangerously-skip-permissions\nclaude .*--continue.*\n$/);
  });

  const first = shown("README.md", "cordon apply");
  test("the README's first run installs, tests and comes home, and an agent follows", async () => {
    const reader = await (await withAgents()).commitAll();
    expect((await reader.follow(first)).join("")).toMatch(/passed.*\+passed.*^claude --dangerously/ms);
    expect([reader.read("tested.txt"), reader.has("node_modules")]).toEqual(["passed\n", false]);
  });

  const recipe = shown("docs/agents/ci.md", "set -eu");
  test("the recipe for CI applies the agent's work and saves its evidence, but for the line with sudo", async () => {
    const reader = await withAgents({ "cordon.yaml": "network: { allow: [npm] }\n", "../tmp/.keep": "" });
    await reader.host("npm install --package-lock-only");
    await reader.commitAll();
    Object.assign(reader.env, { BASE: "HEAD", PROMPT: "Fix it.", TMPDIR: reader.path("../tmp") });
    const { stdout } = await reader.whole(`sudo() { :; }\n${recipe}`);
    expect([stdout.includes("passed"), reader.has("agents.log"), reader.has("tested.txt")]).toEqual([
      true,
      true,
      false,
    ]);
    const saved = await reader.host("ls $(dirname $TMPDIR/*/receipt.json)");
    expect(saved).toMatch(/^changes\.patch\nreceipt\.json\n(record-\w+\.jsonl\n){2}report\.txt$/);
  });

  const hookRules = shown("docs/agents/hooks.md", "confirm-workflows");
  const printing = shown("docs/agents/hooks.md", "--config");
  const hookSettings = shown("docs/agents/hooks.md", "PreToolUse");
  test("the hook's settings are what the command prints, and deny by the page's rules", async () => {
    const reader = new Reader({ "../.config/cordon/hooks.yaml": hookRules });
    const [printed, written] = [JSON.parse((await reader.whole(printing)).stdout), JSON.parse(hookSettings)];
    const [hook] = printed.hooks.PreToolUse[0].hooks;
    const judge = async (command: string) => {
      const input = shellCall("claude", command, reader.project);
      return (await reader.exec(["sh", "-c", hook.command], { input })).code;
    };
    expect([await judge("npm test"), await judge("npm publish")]).toEqual([0, 2]);
    hook.command = hook.command.replace(/(?<=KILL 30 ).*? hook claude --policy \S+/, "cordon hook claude");
    expect(printed).toEqual(written);
  });

  const client = shown("docs/agents/mcp.md", "mcpServers");
  const denial = shown("docs/agents/mcp-gateway.md", "Cordon denied this");
  test("a client with those settings calls a tool, and reads that denial", async () => {
    const when = "action.arguments.text.contains('drop')";
    const rules = [{ name: "no-drops", on: "tool", when, then: "deny", reason: "Tables stay." }];
    const policy = JSON.stringify({ mcp: { own: SHELL }, rules });
    const reader = new Reader({ "../.local/bin/mcp-shell": SHELL_SERVER, "cordon.yaml": policy });
    await reader.ok("trust");
    const place = { "/home/me/app": reader.project };
    const { command, args } = JSON.parse(filled(client, place)).mcpServers.cordon;
    expect([command, args[0]]).toEqual(["cordon", "mcp"]);
    const { run, end } = await connect(reader, args.slice(1), "..");
    expect([await run("echo kept"), await run("echo drop")]).toEqual(["kept", filled(denial, place).trim()]);
    await end();
  });
}
