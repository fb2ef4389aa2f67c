import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import type { World } from "../e2e/world.ts";

export interface Kill {
  /** Left out: the command is only traced. */
  step?: number;
  /**
   * `before`: just before the step. `during`: from outside, at whatever instruction follows the step's start, or while
   * the program that it starts is still at work. Either way all of the command's process group is killed.
   */
  manner?: "before" | "during";
  after?: string;
}

export interface Entry {
  call?: string;
  subject?: string;
  step?: number;
  pid?: number;
  argv?: string[];
  /** The id of an eBPF program. */
  program?: number;
}

const SWITCH = readFileSync(join(import.meta.dirname, "kill-switch.cjs"));

/** Runs the real command under kill-switch.cjs. */
export async function traced(world: World, args: string[], kill: Kill = {}) {
  const [preload, trace] = ["kill-switch.cjs", "trace"].map((name) => join(world.root, name));
  world.write({ [preload]: SWITCH, [trace]: "" });
  const env = { NODE_OPTIONS: `--require ${preload}`, KILL_SWITCH: JSON.stringify({ ...kill, trace }) };
  const live = world.spawn([world.bin, ...args], { env });
  const { child } = live;
  child.stdin.end();
  child.stderr.on("data", () => {
    if (live.stderr.includes("kill me\n") && child.signalCode === null) killGroup(child.pid as number);
  });
  const result = await live.done;
  if (kill.step === undefined) expect(result.code, result.stderr).toBe(0);
  else expect(child.signalCode, result.stderr).toBe("SIGKILL");
  const entries: Entry[] = readFileSync(trace, "utf8")
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
  return { ...result, entries: [...entries, { pid: child.pid }], steps: entries.filter(({ step }) => step).length };
}

function killGroup(leader: number) {
  try {
    process.kill(-leader, "SIGKILL");
  } catch {
    // It got to its end first, and killed itself there.
  }
}
