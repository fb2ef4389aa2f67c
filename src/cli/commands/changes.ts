import { type Command, Option } from "commander";
import { CordonError } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { shellWord } from "../../core/text.ts";
import type { SelectedRun } from "../../run/select.ts";
import type { Register } from "../command.ts";
import { say } from "../output.ts";
import type { ApplyFlags } from "./changes-apply.ts";
import type { DiffFlags } from "./changes-diff.ts";

export const registerChangeCommands: Register = (program: Command, host: HostContext): void => {
  program
    .command("diff")
    .description("print a run's unapplied changes, as a patch that git apply takes")
    .usage("[RUN] [options] [-- PATH...]")
    .allowExcessArguments()
    .option("--stat", "list the changed paths instead")
    .option("--json", "list the changed paths as JSON")
    .option("--ignored", "include git-ignored files")
    .option("--all", "include what is applied already")
    .addOption(
      new Option("--commits", "print each new commit with its own patch instead").conflicts(["stat", "json", "all"]),
    )
    .action(async (flags: DiffFlags, command: Command): Promise<void> => {
      const { selected, paths } = await openTarget(host, command);
      await (await import("./changes-diff.ts")).printDiff(selected, { ...flags, paths });
    });

  program
    .command("apply")
    .description("bring a run's changes and commits to the project")
    .usage("[RUN] [options] [-- PATH...]")
    .allowExcessArguments()
    .option("--conflicts", "apply the rest, and write conflict markers where both sides changed")
    .option("--no-commits", "leave commits, branches and tags out")
    .addHelpText("after", "\nPaths limit what is applied, and are the yes that a protected or git-ignored file needs.")
    .action(async (flags: ApplyFlags, command: Command): Promise<void> => {
      const { selected, paths } = await openTarget(host, command);
      await (await import("./changes-apply.ts")).applyRun(host, selected, { ...flags, paths });
    });

  program
    .command("undo")
    .description("take back a run's latest apply")
    .argument("[RUN]")
    .action(async (reference: string | undefined): Promise<void> => {
      const { selectRun } = await import("../../run/select.ts");
      await (await import("./changes-apply.ts")).undoRun(host, selectRun(host, reference));
    });
};

/** The run and the paths that a command line names, with the run's changes brought up to date. */
async function openTarget(host: HostContext, command: Command): Promise<{ selected: SelectedRun; paths: string[] }> {
  // Commander drops `--` from a command's own arguments, and leaves it in its parent's.
  const typed = command.parent?.args ?? [];
  const named = typed.includes("--") ? typed.slice(typed.indexOf("--") + 1) : [];
  const [reference, extra] = command.args.slice(0, command.args.length - named.length);
  if (extra !== undefined) {
    throw new CordonError(`${command.name()} takes one run, and "${extra}" is a second.`, {
      remedy: `Put paths after --, as in: cordon ${command.name()} -- PATH`,
    });
  }
  const selected = await selectTarget(host, command, reference);
  const { projectPath } = await import("./changes-words.ts");
  const paths = named.map((path) => projectPath(host, selected, path));
  const { refreshChanges, refreshPatch } = await import("../../run/refresh.ts");
  if (command.opts().ignored) await refreshChanges(host, selected);
  else say(...(await refreshPatch(host, selected, paths)));
  return { selected, paths };
}

async function selectTarget(host: HostContext, command: Command, reference: string | undefined): Promise<SelectedRun> {
  try {
    return (await import("../../run/select.ts")).selectRun(host, reference);
  } catch (error) {
    if (reference === undefined || !(error instanceof CordonError) || error.code !== "not_found") throw error;
    const asPath = `If that is a path: cordon ${command.name()} -- ${shellWord(reference)}`;
    throw new CordonError(error.message, { remedy: `${error.remedy}\n${asPath}`, code: error.code });
  }
}
