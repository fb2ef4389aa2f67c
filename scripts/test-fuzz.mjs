// The long form of the fuzzing, and end-to-end tests with the launcher under sanitizers. See docs/fuzzing.md.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { installAndBuild, step } from "./steps.mjs";
import { installDebianTools } from "./test-tools.mjs";

const END_TO_END = ["commands", "network", "rules", "sensors", "staging"];

function vitest(args, env = {}) {
  const options = { stdio: "inherit", env: { ...process.env, ...env } };
  step("scripts/offline", [process.execPath, "node_modules/vitest/vitest.mjs", "run", ...args], options);
}

function fuzz() {
  const folder = mkdtempSync(join(tmpdir(), "cordon-fuzz-counts-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  const file = join(folder, "counts");
  vitest(["test/fuzz"], { FUZZ_INPUTS: process.env.FUZZ_INPUTS ?? "4000", FUZZ_COUNTS: file });
  const counts = readFileSync(file, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const total = (key) => counts.reduce((sum, target) => sum + target[key], 0);
  console.table(Object.fromEntries(counts.map(({ name, ...outcomes }) => [name, outcomes])));
  console.log(`${counts.length} targets accepted ${total("accepted")} inputs, and refused ${total("refused")}.`);
}

function endToEnd(files = END_TO_END.map((name) => `test/e2e/${name}.test.ts`)) {
  vitest(["--config", "test/fuzz/native/end-to-end.config.ts", ...files]);
}

installDebianTools();
installAndBuild();
const files = process.argv.slice(2);
if (files.length === 0) fuzz();
endToEnd(files.length > 0 ? files : undefined);
