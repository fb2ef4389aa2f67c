import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { errorCode, errorMessage } from "../core/errors.ts";
import type { HostContext } from "../core/host-context.ts";
import { refusal } from "./problems.ts";
import { POLICY_NAMES, policiesIn } from "./read-file.ts";
import { type TrustedPolicy, trustContent } from "./trust.ts";

/** Only a file's presence counts, never what it says: the project must not choose what gets trusted. */
const MARKERS: Record<string, string[]> = {
  npm: ["package.json"],
  pypi: ["pyproject.toml", "requirements.txt", "setup.py"],
  crates: ["Cargo.toml"],
  go: ["go.mod"],
  maven: ["pom.xml"],
};

/** Writes a first policy for the project, and trusts it. */
export async function initProject(projectRoot: string, host: HostContext): Promise<TrustedPolicy> {
  const [existing] = policiesIn(projectRoot);
  if (existing) throw refusal(`${existing} already exists.`, "Edit it, then accept it with: cordon trust");
  const path = join(projectRoot, POLICY_NAMES[0]);
  const content = Buffer.from(starterPolicy(projectRoot));
  const trusted = await trustContent(path, content, projectRoot, host);
  try {
    writeFileSync(path, content, { flag: "wx" });
  } catch (error) {
    if (errorCode(error) === "ENOSPC" || errorCode(error) === "EDQUOT") rmSync(path, { force: true });
    throw refusal(`Cannot write ${path}: ${errorMessage(error)}`, "Check the folder's permissions and free space.");
  }
  return trusted;
}

function starterPolicy(projectRoot: string): string {
  const entries = Object.entries(MARKERS)
    .filter(([, names]) => names.some((name) => existsSync(join(projectRoot, name))))
    .map(([preset]) => `    - ${preset}`);
  return `# What commands under "cordon run" may do in this project.
# After an edit, accept it with "cordon trust". See the result with "cordon policy show".
version: 1
profile: coding

network:
  # Nothing else is reachable. Entries look like example.com, "*.example.com" or localhost:5432.
  # A preset, such as npm, allows downloads from the registry that your own configuration names.
  allow:${entries.length > 0 ? `\n${entries.join("\n")}` : " []"}

# workspace:
#   hide: ["secrets/**"]     # absent inside, like .env files and private keys
#   protect: ["deploy/**"]   # changes are applied only when you name them

# pass_env: [CI]
# limits: { time: 30m, memory: 2GiB }
# rules: [{ name: ask-first, on: http, when: "action.method == 'DELETE'", then: ask }]
`;
}
