import type { HostContext } from "../core/host-context.ts";
import { currentHost } from "../run/host-context.ts";
import { sweepLeftovers } from "../run/leftovers.ts";
import { markAtWork } from "../run/marks.ts";
import { RunStore } from "../run/store.ts";
import { recoverApplies } from "../workspace/recover.ts";
import { allSaid, say } from "./output.ts";
import { reportError } from "./report.ts";
import { readPlainRun } from "./run-flags.ts";

/** Runs the command line and sets `process.exitCode`. */
export async function main(args: string[]): Promise<void> {
  try {
    const host = currentHost();
    // A press of Tab has no place for messages.
    if (args[0] === "__complete") return (await import("./completion/index.ts")).printCompletions(host, args.slice(1));
    // Nor has this, so it leaves the tidying to a command that can say what it did.
    if (args[0] === "__store") return await (await import("../run/store-later.ts")).storeBulk(host, args[1] ?? "");
    await tidyUp(host);
    const run = args[0] === "run" ? readPlainRun(args.slice(1)) : undefined;
    if (run) process.exitCode = await (await import("./commands/run-command.ts")).runCommand(host, run.argv, run.flags);
    else await (await import("./program.ts")).runProgram(host, args);
  } catch (error) {
    process.exitCode = reportError(error);
  }
  await allSaid();
}

/** Every command first deals with what a killed one left. */
async function tidyUp(host: HostContext): Promise<void> {
  markAtWork(host.stateDir);
  await sweepLeftovers(new RunStore(host.stateDir)).catch(reportError);
  say(...(await recoverApplies(host.stateDir)));
}
