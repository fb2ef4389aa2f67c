import type { RemoveOptions } from "../../run/housekeeping.ts";
import type { Register } from "../command.ts";
import type { DoctorFlags } from "./doctor.ts";
import type { ListFlags, PruneFlags } from "./runs-actions.ts";

export const registerRunsCommands: Register = (program, host) => {
  const actions = (): Promise<typeof import("./runs-actions.ts")> => import("./runs-actions.ts");
  program
    .command("ls")
    .description("list this project's runs, and every live one")
    .option("--all", "those of every project")
    .option("--since <time>", "only those started since a date, or within a time such as 2h")
    .option("--json", "print JSON")
    .action(async (flags: ListFlags) => (await actions()).listCommand(host, flags));
  program
    .command("rm")
    .description("remove runs and their staged files; the record and the patch stay")
    .argument("<run...>")
    .option("--force", "also a live run, or one with changes that were never applied")
    .option("--records", "also the record and the patch")
    .action(async (runs: string[], flags: RemoveOptions) => (await actions()).removeCommand(host, runs, flags));
  program
    .command("prune")
    .description("remove the staged files of runs that were applied or changed nothing")
    .option("--records", "also their records and patches")
    .option("--images", "also the cached images that no run needs")
    .action(async (flags: PruneFlags) => (await actions()).pruneCommand(host, flags));
  program
    .command("doctor")
    .description("check what this machine can enforce")
    .option("--fix", "repair what belongs to Cordon, and prepare and try a VM")
    .option("--machine", "with --fix, under sudo: only install the AppArmor profile, and delegate a cgroup")
    .option("--root <folder>", "with --machine: take /etc, /proc/sys, /sys and apparmor_parser from this folder")
    .option("--drill", "try six harms with harmless probes, under this project's policy, and say what stops each")
    .option("--policy <file>", "with --drill: use this policy instead of the project's")
    .option("--json", "print JSON")
    .action(async (flags: DoctorFlags) => {
      process.exitCode = await (await import("./doctor.ts")).doctorCommand(host, flags);
    });
};
