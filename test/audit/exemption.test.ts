import { expect, test } from "vitest";
import { exemptionLine } from "../../src/audit/exemption.ts";

const line = (when: string, action) =>
  exemptionLine({ name: "a-rule", on: action.on, when, effect: "deny" }, action, (one) => [one]);

test("a command is exempt in one folder only, if its rule looks at folders", () => {
  const removal = { on: "exec", program: "rm", args: ["x"], cwd: "/data/a" };
  expect(line("action.cwd.startsWith('/data')", removal)).toContain("!(action.cwd == '/data/a' && (action.argv == ");
  expect(line("action.program == 'rm'", removal)).not.toContain("cwd");
});

test("no line is offered for a query that its rule looks at and the record lacks", () => {
  const request = { on: "http", host: "api.test", port: 443, method: "GET", path: "/", query: "token=REDACTED" };
  expect(line("action.query != ''", request)).toBeUndefined();
  expect(line("action.method == 'GET'", request)).toContain("action.path in ['/']");
});
