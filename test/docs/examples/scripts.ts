// Blocks that only start the project's own scripts. Those run tests or benchmarks, so a test cannot run them in turn.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { USERS, World } from "../../e2e/world.ts";
import { BLOCKS, ROOT, read } from "../pages.ts";
import { HANDLED } from "../reader.ts";

const SCRIPT = /^(?:\w+=\S+ )*npm (?:run (\S+)|(test|start)\b)/;

export function scriptExamples() {
  const linesOf = ({ text }) => text.trim().split("\n");
  const blocks = BLOCKS.filter((block) => !HANDLED.has(block) && linesOf(block).every((line) => SCRIPT.test(line)));
  for (const block of blocks) HANDLED.add(block);

  test("each script exists, and so do the tests that it is given", () => {
    const { scripts } = JSON.parse(read("package.json"));
    const isRight = (line: string) => {
      const [, named, builtIn] = SCRIPT.exec(line);
      const paths = line.match(/(?<= )test\/\S+/g) ?? [];
      return (named ?? builtIn) in scripts && paths.every((path) => existsSync(join(ROOT, path)));
    };
    const wrong = ["npm run gone", "npm test -- test/gone"];
    expect([...blocks.flatMap(linesOf), ...wrong].filter((line) => !isRight(line))).toEqual(wrong);
  });

  test("the example of npm start hides a secret, refuses a host, and changes a file only at apply", async () => {
    const start = `import("${join(ROOT, "scripts/example.mjs")}").then(({ showExample }) => showExample())`;
    // An ordinary user may be unable to read the clone.
    const { code, stdout } = await new World(USERS[0]).exec(["node", "-e", start]);
    expect(stdout).toMatch(
      /\.env\? false\n.*collector\.test\? false\n.*from the host\n.*apply\n.*from the sandbox\n$/s,
    );
    expect(code).toBe(0);
  });
}
