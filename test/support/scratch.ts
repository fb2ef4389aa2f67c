import { chmodSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestProject } from "vitest/node";

declare module "vitest" {
  interface ProvidedContext {
    scratch: string;
  }
}

/** A folder that lasts until the last test. A module that several files share cannot clean up after any one of them. */
export default function makeScratch(project: TestProject) {
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "cordon-tests-")));
  chmodSync(scratch, 0o711);
  project.provide("scratch", scratch);
  return () => rmSync(scratch, { recursive: true, force: true });
}
