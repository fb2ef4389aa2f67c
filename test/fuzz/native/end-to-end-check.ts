import { beforeEach, expect, inject } from "vitest";
import { takeReports } from "./sanitized.ts";

// These hooks run last to first, so this one follows the end of the test's sandboxes.
beforeEach(({ onTestFinished }) => onTestFinished(() => expect(takeReports(inject("sanitizedLauncher"))).toBe("")));
