// In place of src/workspace/changes/git-folders.ts. Once staging has failed, git's own files are like any other.
import { isGitPath as real } from "../../../src/workspace/changes/git-folders.ts";
import { failed } from "./failed.ts";

export * from "../../../src/workspace/changes/git-folders.ts";

export function isGitPath(start, path) {
  return !failed.has("staging") && real(start, path);
}
