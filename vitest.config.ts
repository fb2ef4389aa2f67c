import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/**
 * These start first, so that none is left to run alone at the end. Vitest itself goes by a file's size.
 * The cluster's leases are short, so its tests wait until the quick files no longer run beside them.
 */
const LONGEST = ["e2e/vm.", "e2e/agents.", "console/", "ci/", "drill/", "docs/", "sdk/", "e2e/", "cluster/"];

class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const sorted = await super.sort(files);
    const longest = LONGEST.flatMap((start) => sorted.filter(({ moduleId }) => moduleId.includes(`/test/${start}`)));
    return [...new Set([...longest, ...sorted])];
  }
}

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: ["test/e2e/install.ts", "test/support/scratch.ts"],
    setupFiles: ["test/support/seed.ts"],
    testTimeout: (process.env.CORDON_TEST_BACK_END || "container") === "container" ? 60_000 : 300_000,
    hookTimeout: 60_000,
    tags: [{ name: "vm", description: "Run a second time, in a VM." }],
    maxWorkers: 2,
    sequence: { sequencer: LongestFirst },
  },
});
