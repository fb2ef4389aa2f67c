// A YAML block is a policy, unless it is named here as something else.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { parsePreset } from "../../../src/policy/agents/read.ts";
import { parseConfig } from "../../../src/server/config/parse.ts";
import { loadSettings } from "../../../src/server/config/settings.ts";
import { certificateFor } from "../../e2e/servers.ts";
import { Place } from "../../policy/support.ts";
import { Site } from "../../serve/support.ts";
import { needsTools, tool } from "../../support/tools.ts";
import { BLOCKS, placeOf, ROOT, read } from "../pages.ts";
import { filled, HANDLED, Reader, shown } from "../reader.ts";

function loadPolicy(text: string) {
  const place = new Place();
  place.write("home/datasets/a", "");
  if (text.includes("company-ca.pem")) place.write("company-ca.pem", certificateFor("ca.test").cert);
  return place.loadText(text);
}

export function configurationExamples() {
  const server = shown("docs/server/configuration.md", "tenants:");
  const oidc = shown("docs/server/access.md", "oidc:");
  test("the server's configuration loads, with its issuer", async () => {
    const site = new Site(undefined, { "shop/README": "" }, { DATABASE_URL: "postgres://db.test/cordon" });
    onTestFinished(() => site.remove());
    site.write({ "server.yaml": filled(server, { "/srv/shop": "shop" }) + oidc });
    const { tenants, issuers } = await loadSettings(site.host, { config: "server.yaml" });
    expect([[...tenants.keys()], issuers.length]).toEqual([["web", "data"], 1]);
  });

  const broker = shown("docs/cluster/broker.md", "tenants:");
  const brokerCommands = shown("docs/cluster/broker.md", "--check");
  test("the broker's configuration loads; serving needs a cluster", async () => {
    const reader = new Reader({ "broker.yaml": broker, "database/url": "postgres://db.test/cordon" });
    const [, meaning, schema] = await reader.follow(brokerCommands, { CORDON_BROKER_CONFIG: async () => {} });
    expect(meaning).toMatch(/web.*billing/s);
    expect(JSON.parse(schema).properties).toHaveProperty("workers");
  });

  const values = shown("docs/cluster/install.md", "# values.yaml");
  test("the chart takes its values, and makes a server's configuration of them", (context) => {
    needsTools(context, "helm");
    const args = ["template", "cordon", join(ROOT, "deploy/cordon"), "-f", "-", "--set", "image=registry.test/cordon"];
    const options = { input: values, encoding: "utf8", env: { HOME: new Place().host.home } } as const;
    const rendered = execFileSync(tool("helm"), [...args, "--kube-version", "1.34.0"], options);
    const files = parseAllDocuments(rendered).flatMap((one) => Object.entries<string>(one.toJS()?.data ?? {}));
    const [name, text] = files.find(([file]) => file.startsWith("server.")) ?? [];
    expect(parseConfig(Buffer.from(text), name).document.tenants).toEqual({ web: { capabilities: ["billing"] } });
  });

  const presets = ["# claude.yaml", "# mine.yaml"].map((name) => shown("docs/agents/presets.md", name));
  test("the agents' presets load", () => {
    expect(presets.map((text) => parsePreset(Buffer.from(text), "preset.yaml"))).toMatchObject([
      { extends: "claude" },
      { logins: [{ api: "openai" }] },
    ]);
  });

  const workflow = shown("docs/agents/ci.md", "steps:");
  test("the workflow gives the Action inputs that it has, and a policy that loads", async () => {
    const given = parse(workflow).steps.at(-1).with;
    const inputs = Object.entries<{ required?: boolean }>(parse(read("action.yml")).inputs);
    expect(inputs.map(([name]) => name)).toEqual(expect.arrayContaining(Object.keys(given)));
    expect(inputs.filter(([name, { required }]) => required && !(name in given))).toEqual([]);
    expect((await loadPolicy(given.policy)).policy.network.presets).toEqual(["npm"]);
  });

  const app = shown("docs/capabilities/github.md", "installation:");
  test("an App's credential loads as part of a capability", async () => {
    const { policy } = await loadPolicy(`capabilities:\n  repo:\n    kind: github\n    repo: acme/app\n${app}`);
    expect(policy.capabilities[0].spec.credential).toHaveProperty("app.id");
  });

  const policies = BLOCKS.filter((block) => block.language === "yaml" && !HANDLED.has(block));
  for (const block of policies) {
    HANDLED.add(block);
    test(`the policy at ${placeOf(block)} loads`, () =>
      expect(loadPolicy(block.text)).resolves.toHaveProperty("policy"));
  }
}
