import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { EXAMPLES } from "../../src/cli/help/examples.ts";
import { commandsByPath, GROUPS } from "../../src/cli/help/index.ts";
import { createProgram } from "../../src/cli/program.ts";
import { currentHost } from "../../src/run/host-context.ts";
import { ONE_USER, World } from "../e2e/world.ts";

const commands = () => commandsByPath(createProgram(currentHost()));
const PATHS = commands().map(([path]) => path);

/** The command that the real definitions take these arguments for. No action runs. */
function parsed(args: string[]) {
  let reached: string | undefined;
  const all = commands();
  for (const [path, command] of all) {
    command.configureOutput({ writeErr: () => {} });
    if (command.commands.length > 0 && path !== "mcp") continue;
    command.action(() => {
      reached = path;
    });
  }
  all[0][1].parse(args, { from: "user" });
  return reached;
}

test("every command has examples, and a place in the top-level help and in the docs", () => {
  expect(Object.keys(EXAMPLES).sort()).toEqual([...PATHS].sort());
  for (const path of PATHS) expect(EXAMPLES[path].length, path).toBeGreaterThan(0);
  expect(Object.values(GROUPS).flat().sort()).toEqual(PATHS.filter((path) => /^\w+$/.test(path)).sort());
  const page = readFileSync(join(import.meta.dirname, "../../docs/commands.md"), "utf8");
  const leaves = PATHS.filter((path) => !["", "token", "policy"].includes(path));
  expect(leaves.filter((path) => !new RegExp(`\`${path}[ \`]`).test(page))).toEqual([]);
});

test("each example, as bash splits it, is a valid use of its own command", () => {
  const { project } = new World(ONE_USER);
  for (const [path, examples] of Object.entries(EXAMPLES)) {
    for (const [line] of examples) {
      const script = `exec 3>&1; cordon() { printf '%s\\0' "$@" >&3; }; source() { cat "$@"; }; ${line}`;
      const words = execFileSync("bash", ["-ec", script], { cwd: project, encoding: "utf8" }).split("\0").slice(0, -1);
      expect(parsed(words), line).toMatch(new RegExp(`^${path}`));
    }
  }
  for (const wrong of ["diff --stats", "replay", "blame job", "report --format pdf", "policy shw", "ls more"]) {
    expect(() => parsed(wrong.split(" ")), wrong).toThrow();
  }
});

test("the help starts with run, diff and apply, and both ways of asking give a command's examples", async () => {
  const world = new World(ONE_USER);
  const listed = (await world.ok("--help")).stdout.match(/(?<=^ {2})\w+/gm);
  expect(listed.slice(0, 3)).toEqual(["run", "diff", "apply"]);
  for (const path of ["", "run", "hook", "token create"]) {
    const words = path.split(" ").filter(Boolean);
    const { stdout } = await world.ok(...words, "--help");
    for (const [line] of EXAMPLES[path]) expect(stdout).toContain(line);
    expect((await world.ok("help", ...words)).stdout).toBe(stdout);
  }
  expect(await world.cordon(["help", "token", "mint"])).toMatchObject({
    code: 125,
    stderr: expect.stringContaining('no command "mint"'),
  });
  expect(world.has(world.state)).toBe(false);
});
