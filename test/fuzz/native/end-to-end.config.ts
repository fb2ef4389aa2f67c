// The suite's own configuration, with the sanitized launcher in the package that the end-to-end tests run.
import { mergeConfig } from "vitest/config";
import usual from "../../../vitest.config.ts";

export default mergeConfig(usual, {
  test: {
    globalSetup: ["test/fuzz/native/end-to-end-install.ts"],
    setupFiles: ["test/fuzz/native/end-to-end-check.ts"],
    // One test at a time, so that a report fails the test that caused it.
    maxWorkers: 1,
  },
});
