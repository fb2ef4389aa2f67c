import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** These start first, so that none is left to run alone at the end. Vitest itself goes by a file's size. */
const LONGEST = ["e2e/agents.", "ci/", "docs/", "e2e/"];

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
    testTimeout: (process.env.CORDON_TEST_BACK_END || "container") === "container" ? 150_000 : 300_000,
    hookTimeout: 150_000,
    tags: [{ name: "vm", description: "Run a second time, in a VM." }],
    maxWorkers: 2,
    sequence: { sequencer: LongestFirst },
  },
});
