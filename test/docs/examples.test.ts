// Every fenced block of the Markdown is loaded, run or compared here, or is listed with the reason why it cannot be.
import { describe, expect, test } from "vitest";
import { agentExamples } from "./examples/agents.ts";
import { capabilityExamples } from "./examples/capabilities.ts";
import { configurationExamples } from "./examples/configuration.ts";
import { NOT_RUN } from "./examples/not-run.ts";
import { recordExamples } from "./examples/record.ts";
import { runExamples } from "./examples/runs.ts";
import { scriptExamples } from "./examples/scripts.ts";
import { sdkExamples } from "./examples/sdk.ts";
import { serverExamples } from "./examples/server.ts";
import { BLOCKS, placeOf } from "./pages.ts";
import { complaintAbout, cordonCallsIn } from "./parser.ts";
import { HANDLED, shown } from "./reader.ts";

describe("configuration", configurationExamples);
describe("runs", runExamples);
describe("the record", recordExamples);
describe("capabilities", capabilityExamples);
describe("agents", agentExamples);
describe("the server", serverExamples);
describe("the SDK", sdkExamples);
describe("the project's scripts", scriptExamples);
for (const [page, text] of NOT_RUN) shown(page, text);

test("no block is left out", () => {
  const advice = "Run each of these in a test in test/docs/examples, or give a reason in not-run.ts there";
  expect(BLOCKS.filter((block) => !HANDLED.has(block)).map(placeOf), advice).toEqual([]);
});

test("the real parser takes every call of cordon in a shell block, whether or not it can run here", async () => {
  const scripts = BLOCKS.filter(({ language }) => language === "sh").map(({ text }) => text);
  const wrong = 'true && sudo node "$(command -v cordon)" doctor --gone';
  const refused: string[] = [];
  for (const args of [...scripts, wrong].flatMap(cordonCallsIn))
    if (await complaintAbout(args)) refused.push(args.join(" "));
  expect(refused).toEqual(["doctor --gone"]);
});
