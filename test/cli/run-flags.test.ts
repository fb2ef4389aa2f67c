import { Command } from "commander";
import fc from "fast-check";
import { expect, test } from "vitest";
import { runSyntax } from "../../src/cli/commands/run.ts";
import { RUN_FLAGS, readPlainRun } from "../../src/cli/run-flags.ts";

test("the quick reading of run's arguments is commander's, wherever it gives one", () => {
  const word = fc.constantFrom(
    ...Object.keys(RUN_FLAGS).map((name) => `--${name}`),
    "--",
    "-",
    "-x",
    "--help",
    "--name=a",
    "npm",
    "a b",
    "",
  );
  let compared = 0;
  fc.assert(
    fc.property(fc.array(word, { maxLength: 6 }), (args) => {
      const quick = readPlainRun(args);
      if (!quick) return;
      const run = runSyntax().action((argv, flags) => {
        expect({ argv, flags }).toEqual(quick);
        compared++;
      });
      new Command()
        .enablePositionalOptions()
        .addCommand(run)
        .parse(["run", ...args], { from: "user" });
    }),
    { numRuns: 1000 },
  );
  expect(compared).toBeGreaterThan(300);
});
