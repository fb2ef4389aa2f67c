import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { readHead } from "../../src/record/head-file.ts";
import { verifyRecord } from "../../src/record/verify.ts";
import type { World } from "../e2e/world.ts";

export const FILES = {
  "edit.txt": "old\n",
  "tool.sh": "echo tool\n",
  "gone/deep/file": "gone\n",
  "turns-folder": "file\n",
  ".env": "TOKEN=made-up\n",
};

/** One change of each kind. The dates are fixed, so that its commits have the same ids wherever it runs. */
export const WORK = `umask 022
export GIT_AUTHOR_DATE='2026-01-01T00:00Z' GIT_COMMITTER_DATE='2026-01-01T00:00Z'
echo new > edit.txt; chmod +x tool.sh; rm -r gone turns-folder; mkdir turns-folder
seq 3000 > turns-folder/numbers; ln -s edit.txt link
git add -A; git commit -qm second; git tag v2; git checkout -qb topic
echo loose > uncommitted`;

const DESCRIBE = `find . -mindepth 1 -name .git -prune -o -printf '%p %y %m %U %l\\n' | sort
find . -name .git -prune -o -type f -exec cksum {} + | sort
test -e .git || exit 0
git symbolic-ref HEAD; git for-each-ref; git ls-files --stage; git rev-list --objects --all --quiet
find .git -name '*.lock' -o -name 'tmp_*'`;

/** Its files with their modes and owners, its refs, its index, and any lock or draft of git's. */
export function describeProject(world: World) {
  return world.host(DESCRIBE);
}

/** What a script makes of a copy of the project, with no Cordon involved. */
export function describeAfter(world: World, script: string) {
  return world.host(`cp -a . "$HOME/copy"; cd "$HOME/copy"; trap 'rm -rf "$HOME/copy"' EXIT\n${script}\n${DESCRIBE}`);
}

/** The check behind `cordon verify`, without a process for each record. */
export async function recordStatus(runFolder: string) {
  const { id, end } = JSON.parse(readFileSync(join(runFolder, "run.json"), "utf8"));
  const expected = { run: id, stored: readHead(runFolder) ?? ("missing" as const), hasEnded: end !== undefined };
  const { status, fault, signer } = await verifyRecord(join(runFolder, "events.jsonl"), expected);
  expect(fault).toBeUndefined();
  return { status, signer };
}
