// The TypeScript examples, compiled against the built package's types and then run. A fragment gets the rest of a program.
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, inject, test } from "vitest";
import { webServer } from "../../e2e/servers.ts";
import { ROOT } from "../pages.ts";
import { Reader, shown } from "../reader.ts";

const REFERENCE = "docs/sdk/reference.md";

/** Gives the JavaScript of each program. */
async function compile(programs: Record<string, string>) {
  const folder = mkdtempSync(join(tmpdir(), "cordon-docs-"));
  try {
    mkdirSync(join(folder, "node_modules"));
    symlinkSync(ROOT, join(folder, "node_modules/cordon"));
    symlinkSync(join(ROOT, "node_modules/@types"), join(folder, "node_modules/@types"));
    for (const [name, text] of Object.entries(programs)) writeFileSync(join(folder, `${name}.mts`), text);
    const strict = { strict: true, skipLibCheck: true, types: ["node"] };
    const compilerOptions = { ...strict, module: "NodeNext", target: "ES2022", lib: ["ES2022", "ESNext.Disposable"] };
    writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }));
    await promisify(execFile)(process.execPath, [join(ROOT, "node_modules/typescript/bin/tsc"), "-p", folder]).catch(
      ({ stdout }) => expect.fail(stdout),
    );
    const built = (name: string) => readFileSync(join(folder, `${name}.mjs`), "utf8");
    return Object.fromEntries(Object.keys(programs).map((name) => [name, built(name)]));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export function sdkExamples() {
  const guarding = shown(REFERENCE, "sandbox.guard");
  const programs = {
    readme: shown("README.md", "Sandbox.create"),
    entry: shown("docs/sdk.md", "Sandbox.create"),
    picking: `import { type Catalogue, Sandbox } from "cordon";
      const { CORDON_URL: url, CORDON_TOKEN: token } = process.env;
      ${shown(REFERENCE, "Catalogue")}
      console.log((await sandbox.grants()).map(({ id }) => id).join());`,
    guarding: `import { DeniedError, Sandbox } from "cordon";
      const sandbox = await Sandbox.create({ policy: { ${/(?<=\/\/ )rules: .*/.exec(guarding)} } });
      const payments = { refund: (order: string, amount: number) => order + " got " + amount };
      const askSomeone = async (action: object, signal: AbortSignal) => JSON.stringify(action).includes("regular");
      ${shown(REFERENCE, "sandbox.onApproval")}
      ${guarding}
      for (const [order, amount] of [["small", 5], ["regular", 500], ["stranger", 500]] as const)
        console.log(await refund({ order, amount }).catch((error) => error instanceof DeniedError && "denied"));`,
    granting: `import { Sandbox } from "cordon";
      const billing = { kind: "http" as const, url: String(process.env.BILLING_URL), methods: ["GET", "POST"] };
      const catalogue = { capabilities: { billing: { ...billing, credential: { env: "BILLING_KEY" } } } };
      const sandbox = await Sandbox.create({ catalogue });
      ${shown(REFERENCE, "sandbox.delegate")}
      console.log((await sandbox.grants()).map(({ id, state }) => id + " " + state).join());`,
  };
  let built: Record<string, string>;
  beforeAll(async () => {
    built = await compile(programs);
  }, 180_000);

  async function run(name: keyof typeof programs, env = {}, files = {}) {
    const reader = new Reader({ "../main.mjs": built[name], "../node_modules/.keep": "", ...files });
    symlinkSync(inject("installation"), reader.path("../node_modules/cordon"));
    return reader.host("node ../main.mjs", { env });
  }

  test("the README's runs a project's tests", async () => {
    expect(await run("readme")).toMatch(/^0 .*\npassed$/s);
  });

  test("the SDK's page also prints what they changed", async () => {
    expect(await run("entry")).toMatch(/^0 .*\npassed\n.*diff --git a\/tested\.txt/s);
  });

  test("a capability is picked from a catalogue by name", async () => {
    const DATABASE_URL = `postgres://app:made-up-password@localhost:${(await webServer()).port}/shop`;
    expect(await run("picking", { DATABASE_URL })).toBe("orders");
  });

  test("a guarded tool runs at once, or as the handler of approvals says", async () => {
    expect(await run("guarding")).toBe("small got 5\nregular got 500\ndenied");
  });

  test("a sub-agent uses its delegated grant, which is then revoked", async () => {
    const { port, requests } = await webServer();
    const env = { BILLING_URL: `http://localhost:${port}`, BILLING_KEY: "made-up-key" };
    const files = {
      "../.local/bin/sub-agent": `#!/bin/sh\ncurl localhost:${port}/invoices/1 localhost:${port}/other\n`,
    };
    expect(await run("granting", env, files)).toBe("billing active,billing/1 revoked");
    expect(requests).toEqual(["GET /invoices/1"]);
  });
}
