// How long `cordon run -- true` takes, from start to exit.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CORDON, newProject, report, timeInTurns } from "./support.mjs";

const [FOLDERS, FILES_EACH, ROUNDS] = [2500, 20, 41];

const empty = newProject("empty");
const large = newProject("large");
for (let index = 0; index < FOLDERS; index++) {
  const folder = join(large, `package-${index % 50}`, index < 50 ? "" : `module-${index}`);
  mkdirSync(folder, { recursive: true });
  for (let file = 0; file < FILES_EACH; file++) writeFileSync(join(folder, `file-${file}.js`), "");
}
const policy = join(empty, "../policy.yaml");
writeFileSync(policy, "network:\n  allow: [example.com]\nlimits:\n  time: 10m\n");

const run = [CORDON, "run", "--", "true"];
const [node, inEmpty, inLarge, withPolicy] = timeInTurns(
  [
    { args: ["-e", "0"], cwd: empty },
    { args: run, cwd: empty },
    { args: run, cwd: large },
    { args: [CORDON, "run", "--policy", policy, "--", "true"], cwd: empty },
  ],
  ROUNDS,
);
report("cordon run -- true / node -e 0", inEmpty, node, "ms", 2.5);
report("the same with a policy file / node -e 0", withPolicy, node, "ms");
report("50,000 files in 2,500 folders / an empty project", inLarge, inEmpty, "ms", 1.25);
