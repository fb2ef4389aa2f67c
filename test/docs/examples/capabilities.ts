// The examples of grants, and the refusals that the pages of capabilities show.
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { billingApi, CANARY } from "../../e2e/capabilities.ts";
import { certificateFor } from "../../e2e/servers.ts";
import { quoted } from "../../e2e/world.ts";
import { startGitHttp } from "../../servers/git-http.mjs";
import { startPostgres } from "../../servers/postgres.mjs";
import { Reader, shown } from "../reader.ts";

/** The live run `job`, which holds `billing`. Two of its scripts each fetch an invoice. */
async function withBilling() {
  const reader = new Reader();
  const api = await billingApi(reader);
  const fetching = (path: string) => `#!/bin/sh\ncurl -s ${api.url}/invoices/${path}\n`;
  reader.write({ "sub-agent": fetching("2026/1"), "check-invoice.sh": fetching("7") });
  await reader.start("echo ready; read", ["--name", "job", ...api.policy({ paths: ["/invoices/**"] })]);
  return reader;
}

export function capabilityExamples() {
  const delegating = shown("docs/capabilities/grants.md", "CORDON_BROKER");
  const holding = shown("docs/capabilities/grants.md", "exec --grant");
  const revoking = shown("docs/capabilities/grants.md", "cordon revoke");
  test("a grant is delegated from inside, used by a sub-agent, and revoked", async () => {
    const reader = await withBilling();
    const { stdout } = await reader.whole(`cordon exec job -- sh -c ${quoted(delegating)}`);
    expect(JSON.parse(stdout).id).toBe("billing/1");
    expect(await reader.follow(holding)).toEqual(["welcome"]);
    await reader.follow(revoking);
    expect(await reader.json("grants")).toMatchObject([{ state: "revoked" }, { state: "revoked" }]);
  });

  const fromOutside = shown("docs/commands.md", "cordon delegate job");
  test("the same is done from outside", async () => {
    const reader = await withBilling();
    expect(await reader.follow(fromOutside)).toContain("welcome");
    expect(await reader.json("grants")).toMatchObject([{ state: "active" }, { state: "revoked" }]);
  });

  const gitPolicy = shown("docs/capabilities/git.md", "kind: git");
  const gitRefusal = shown("docs/capabilities/git.md", "remote rejected");
  test("git pushes a granted branch, and shows that refusal for another", async () => {
    const tls = certificateFor("git.test");
    const forge = await startGitHttp({ tls, password: CANARY });
    onTestFinished(() => forge.stop());
    const reader = new Reader({ "../ca.pem": tls.cert });
    reader.env.GIT_TOKEN = CANARY;
    const url = `https://git.test:${forge.port}/acme/app.git`;
    const flags = reader.policy({
      network: { hosts: { "git.test": "127.0.0.1" }, ca: "ca.pem" },
      capabilities: { source: { ...parse(gitPolicy).capabilities.source, url } },
    });
    const script = `git clone -q ${url} /tmp/app; cd /tmp/app; git commit -qm Fix --allow-empty
      git push -q origin HEAD:agent/fix; ! git push origin HEAD:main 2>&1`;
    expect(await reader.inside(script, flags)).toContain(gitRefusal);
  });

  const sqlPolicy = shown("docs/capabilities/postgres.md", "kind: postgres");
  const sqlRefusal = shown("docs/capabilities/postgres.md", "Cordon refused this");
  test("psql reads a granted table, and shows that refusal for another", async () => {
    const database = await startPostgres({ host: "localhost" });
    onTestFinished(() => database.stop());
    const reader = new Reader();
    reader.env.DATABASE_URL = database.url;
    const flags = reader.policy({
      capabilities: { orders: { ...parse(sqlPolicy).capabilities.orders, host: "localhost" } },
    });
    const script = "psql -Atc 'select count(*) from orders'; ! psql -c 'table customers' 2>&1";
    expect(await reader.inside(script, flags)).toBe(`500\n${sqlRefusal.trim()}`);
  });
}
