import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { errorCode, errorMessage } from "../core/errors.ts";
import type { HostContext } from "../core/host-context.ts";
import { refusal } from "./problems.ts";
import { POLICY_NAMES, policiesIn } from "./read-file.ts";
import { type TrustedPolicy, trustContent } from "./trust.ts";

/** Only a file's presence counts, never what it says: the project must not choose what gets trusted. */
const ECOSYSTEMS: { markers: string[]; allow: string[]; comment: string }[] = [
  { markers: ["package.json"], allow: ["npm"], comment: "The registry that your own npm configuration names." },
  {
    markers: ["pyproject.toml", "requirements.txt", "setup.py"],
    allow: ["pypi.org", "files.pythonhosted.org"],
    comment: "Python packages.",
  },
  { markers: ["Cargo.toml"], allow: ["index.crates.io", "static.crates.io"], comment: "Rust crates." },
  { markers: ["go.mod"], allow: ["proxy.golang.org", "sum.golang.org"], comment: "Go modules." },
];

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
  const entries = ECOSYSTEMS.filter(({ markers }) =>
    markers.some((name) => existsSync(join(projectRoot, name))),
  ).flatMap(({ allow, comment }) => [`    # ${comment}`, ...allow.map((entry) => `    - ${entry}`)]);
  return `# What commands under "cordon run" may do in this project.
# After an edit, accept it with "cordon trust". See the result with "cordon policy show".
version: 1
profile: coding

network:
  # Nothing else is reachable. Entries look like example.com, "*.example.com" or localhost:5432.
  allow:${entries.length > 0 ? `\n${entries.join("\n")}` : " []"}

# workspace:
#   hide: ["secrets/**"]     # absent inside, like .env files and private keys
#   protect: ["deploy/**"]   # changes are applied only when you name them

# pass_env: [CI]
# limits: { time: 30m, memory: 2GiB }
`;
}
