import type { TestProject } from "vitest/node";
import { sanitizeLauncher, startsOf } from "./sanitized.ts";

export default function install(project: TestProject) {
  const launcher = sanitizeLauncher(project.getProvidedContext().installation);
  project.provide("sanitizedLauncher", launcher);
  return () => {
    console.error(`The sanitized launcher was started ${startsOf(launcher)} times.`);
    if (startsOf(launcher) === 0) process.exitCode = 1;
  };
}
