// Runs all of test/faults, of which `npm test` runs a quick share. Arguments go to vitest. FUZZ_SEED picks the seed.
import { installAndBuild, step } from "./steps.mjs";
import { installDebianTools } from "./test-tools.mjs";

installDebianTools();
installAndBuild();
const given = process.argv.slice(2);
const files = given.some((word) => word.startsWith("test/")) ? [] : ["test/faults"];
const vitest = ["node_modules/vitest/vitest.mjs", "run", ...files, ...given];
const env = { ...process.env, CORDON_TEST_FAULTS: "all" };
step("scripts/offline", [process.execPath, ...vitest], { stdio: "inherit", env });
