import { CordonError, EXIT_CORDON_FAILED } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { examineMachine } from "../../run/doctor.ts";
import { prepareMachine } from "../../run/doctor-machine.ts";
import { print, printJson, say } from "../output.ts";
import { stderrProgress } from "../progress.ts";

export interface DoctorFlags {
  fix?: boolean;
  machine?: boolean;
  root?: string;
  drill?: boolean;
  policy?: string;
  json?: boolean;
}

/** Exits 0 if runs can start here. */
export async function doctorCommand(host: HostContext, flags: DoctorFlags): Promise<number> {
  if (flags.policy !== undefined && !flags.drill) throw new CordonError("--policy goes with --drill.");
  if (flags.drill && (flags.fix || flags.machine))
    throw new CordonError("--drill changes nothing, so it takes no --fix.");
  if (flags.drill) return (await import("./doctor-drill.ts")).drillCommand(host, flags);
  if (flags.machine && !flags.fix) throw new CordonError("--machine changes the machine, so it needs --fix too.");
  if (flags.root !== undefined && !flags.machine) throw new CordonError("--root goes with --fix --machine.");
  const checks = flags.machine
    ? prepareMachine(host, flags.root)
    : await examineMachine(host, flags.fix ? { progress: stderrProgress(host.env.TERM) } : undefined);
  if (flags.json) {
    printJson(checks);
  } else {
    for (const { id, status, detail, remedy } of checks) {
      const [first, ...rest] = [...detail.split("\n"), ...(remedy?.split("\n") ?? [])];
      print(`${status.padEnd(8)} ${id.padEnd(14)} ${first}`, ...rest.map((line) => `${" ".repeat(24)}${line}`));
    }
  }
  // What root can do says nothing of what the user can.
  if (flags.machine) say("To see what holds now, run cordon doctor without sudo.");
  else if (flags.fix && checks.some((check) => check.remedy))
    say("No setting of the machine was changed. For AppArmor and a cgroup, add --machine, under sudo.");
  return checks.some((check) => check.status === "failed") ? EXIT_CORDON_FAILED : 0;
}
