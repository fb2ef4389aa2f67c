import { describe, expect, it } from "vitest";
import { ONE_USER, World } from "./world.ts";

describe("a command's output", () => {
  it.each(["--help", "--version", "help run", "run --help", "ls --json", "completion bash", "policy schema"])(
    "ends quietly when its reader has left, and in an error on a full disk: %s",
    async (words) => {
      const world = new World(ONE_USER);
      const withOutput = (opening: string) => world.exec(["bash", "-c", `${opening}; "$0" ${words} >&3`, world.bin]);
      expect(await withOutput("exec 3> >(true); wait $!")).toMatchObject({ code: 0, stderr: "" });
      expect(await withOutput("exec 3> /dev/full")).toMatchObject({
        code: 125,
        stderr: expect.stringMatching(/^cordon: Cannot write the output: ENOSPC.*\n$/),
      });
    },
  );
});

describe("a newcomer's mistake gets its remedy", () => {
  it.each([
    [["claude"], "cordon run -- claude\n"],
    [["--", "sh", "-c", "npm test"], "cordon run -- sh -c 'npm test'\n"],
    [["run", "--allow", "--", "true"], "--allow needs a value"],
    [["run", "--quiet", "--timeout=1m", "--name", "--", "true"], "--name needs a value"],
    [["diff", "a.txt"], "cordon diff -- a.txt\n"],
    [["apply", "."], "cordon apply -- .\n"],
    [["log", "--type", "network"], /no event of type "network".*\n.* net, /],
  ])("%j", async (args, remedy) => {
    const { code, stdout, stderr } = await new World(ONE_USER).cordon(args);
    expect([code, stdout]).toEqual([125, ""]);
    expect(stderr).toMatch(remedy);
  });

  it("but a mistyped subcommand is not taken for a program", async () => {
    const { code, stderr } = await new World(ONE_USER).cordon(["policy", "shwo"]);
    expect([code, stderr]).toEqual([125, expect.stringContaining("show")]);
    expect(stderr).not.toContain("cordon run");
  });

  it("a credential's program that is not installed", async () => {
    const world = new World(ONE_USER);
    const api = { kind: "http", url: "https://api.test", credential: { command: ["no-such-program"] } };
    const { code, stderr } = await world.run("true", world.policy({ capabilities: { api } }));
    expect([code, stderr]).toEqual([125, expect.stringMatching(/no-such-program, was not found.*Install it/s)]);
  });
});
