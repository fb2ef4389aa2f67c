// The command's real argument parser, with every action taken out.
import { Command } from "commander";
import { parse } from "unbash";
import { vi } from "vitest";
import { runProgram } from "../../src/cli/program.ts";

const HOST = { cwd: "/nowhere", env: {}, home: "/nowhere", user: "nobody", stateDir: "/nowhere" };

/** What the parser says against these arguments, or nothing. */
export async function complaintAbout(args: string[]) {
  const { action } = Command.prototype;
  const stderr = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  const spies = [
    vi.spyOn(Command.prototype, "action").mockImplementation(function () {
      return action.call(this, () => {});
    }),
    vi.spyOn(process.stdout, "write").mockReturnValue(true),
    stderr,
  ];
  try {
    await runProgram(HOST, args);
    return process.exitCode ? stderr.mock.calls.map(([text]) => text).join("") : "";
  } finally {
    process.exitCode = undefined;
    for (const spy of spies) spy.mockRestore();
  }
}

/** The arguments of each call of cordon in shell text, also behind sudo, npx or kubectl's `--`. */
export function cordonCallsIn(script: string) {
  const calls: string[][] = [];
  const isCordon = (word: string) => /^(\S*bin\/)?cordon$|^\$\(command -v cordon\)$/.test(word);
  const tree = parse(script);
  if (tree.errors?.length) throw new Error(`This is not shell text: ${tree.errors[0].message}\n${script}`);
  JSON.stringify(tree, (_, node) => {
    if (node?.type !== "Command" || !node.name) return node;
    const words = [node.name, ...node.suffix].filter(({ type }) => type === "Word").map(({ value }) => value);
    const isWrapped = (at: number) => ["sudo", "npx"].includes(words[0]) || words[at - 1] === "--";
    const start = words.findIndex((word, at) => isCordon(word) && (at === 0 || isWrapped(at)));
    if (start >= 0) calls.push(words.slice(start + 1));
    return node;
  });
  return calls;
}
