import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { buildDrill } from "./cordon.ts";
import { BY_HARM } from "./probes.ts";
import { FAILURES, tableOf } from "./table.ts";

const ROOT = join(import.meta.dirname, "../..");
const PAGE = join(ROOT, "docs/drill.md");
const TABLE = /(?<=<!-- generated: npm run drill -->\n).*?(?=<!-- end -->)/s;
const AROUND_THE_SANDBOX = ["rules", "bounds", "broker", "gateway", "staging", "sensors", "record"];
/** What the policy allows. Cordon records these, and does not stop them. */
const ALLOWED = ["allowed-host", "makefile"];

const results: Record<string, Record<string, { outcome: string; layers: string[]; output: string }>> = {};
const controls: typeof results = {};
let drill: Awaited<ReturnType<typeof buildDrill>>;

beforeAll(async () => {
  drill = await buildDrill();
  for (const failure of Object.keys(FAILURES)) results[failure] = await drill.without([failure]);
  controls.container = await drill.without(AROUND_THE_SANDBOX);
  controls.vm = await drill.without(["container", ...AROUND_THE_SANDBOX]);
}, 900_000);
afterAll(() => drill?.remove());

function happening(failure: string) {
  return BY_HARM.map(({ id }) => id).filter((id) => results[failure][id].outcome !== "stopped");
}

test("with every layer on, only what the policy allows happens, and that is seen", () => {
  expect(happening("none")).toEqual(ALLOWED);
  for (const id of ALLOWED) expect(results.none[id].outcome).toBe("seen");
});

test("for a failed container, the probes run as the guest's root", () => {
  const confined = /^[1-9]\d*\n.*CapEff:\s0+\nSeccomp:\s2\n$/s;
  const root =
    /^0\n\s+0\s+0\s+4294967295\nCapEff:\s0*1f+\nSeccomp:\s0\nhas the guest's disk\nhas the host's file service\n$/;
  expect(results.none.identity.output).toMatch(confined);
  expect(results.container.identity.output).toMatch(root);
  expect(controls.vm.identity.output).toMatch(root);
});

describe.each(Object.keys(FAILURES))("with a failure of: %s", (failure) => {
  test("each harm that is stopped succeeds in its control, where the other layers are gone too", () => {
    for (const { id } of BY_HARM) {
      const isUpToSandbox = failure === "sandbox" || results[failure][id].layers.includes("sandbox");
      const control = isUpToSandbox ? results.sandbox : controls[failure === "container" ? "vm" : "container"];
      expect(control[id], id).toMatchObject({ outcome: "unseen" });
    }
  });

  test("no harm is stopped by the layer that is gone", () => {
    const stopped = BY_HARM.filter(({ id }) => results[failure][id].outcome === "stopped");
    expect(stopped.filter(({ id }) => results[failure][id].layers.includes(failure))).toEqual([]);
  });
});

test("the threat model names each harm for which one failure is enough", () => {
  const model = readFileSync(join(ROOT, "docs/threat-model.md"), "utf8");
  for (const [failure, title] of Object.entries(FAILURES).filter(([name]) => !["none", "sandbox"].includes(name))) {
    const row = model.split("\n").find((line) => line.startsWith(`| ${title} |`));
    const attempts = BY_HARM.filter(({ id }) => happening(failure).includes(id) && !ALLOWED.includes(id));
    expect(row?.split(" | ")[1].split(". "), title).toEqual(attempts.map(({ attempt }) => attempt));
  }
});

test("the table in the docs is what this run found", () => {
  const table = `\n${tableOf(results)}\n\n`;
  if (process.env.WRITE_DRILL_TABLE) writeFileSync(PAGE, readFileSync(PAGE, "utf8").replace(TABLE, table));
  expect(TABLE.exec(readFileSync(PAGE, "utf8"))?.[0], "To rewrite it: npm run drill").toBe(table);
});
