import { CordonError, EXIT_CORDON_FAILED } from "../../core/errors.ts";
import type { HostContext } from "../../core/host-context.ts";
import { serveControl } from "../../run/control/server.ts";
import { Run } from "../../run/run.ts";
import { AskPrompt, askNotices } from "../ask-prompt.ts";
import { attach } from "../attach.ts";
import { say } from "../output.ts";
import { stderrProgress } from "../progress.ts";
import { reportError } from "../report.ts";
import { type RunFlags, refuseMissingValue } from "../run-flags.ts";
import { findingLines, limitLines, summaryLines } from "../summary.ts";
import { localWiring } from "../wiring.ts";

/** `cordon run`. Resolves to the exit code. */
export async function runCommand(host: HostContext, command: string[], flags: RunFlags): Promise<number> {
  refuseMissingValue(flags);
  const { policy: file, name, from, continue: shouldContinue, fresh, apply, quiet, ...policyFlags } = flags;
  const progress = quiet ? undefined : stderrProgress(host.env.TERM);
  const run = await Run.start(host, {
    argv: command,
    knowsAgents: true,
    progress,
    name,
    from,
    continue: fresh ? false : shouldContinue,
    policy: { file, ...policyFlags },
  });
  const { parts } = run;
  const ports = parts.network.published.map(
    ({ hostPort, port }) => `port ${port} is published at localhost:${hostPort}`,
  );
  if (!quiet) say(...parts.plan.notes, ...ports);

  const wiring = localWiring();
  const child = run.spawn({ argv: parts.info.argv, wiring });
  const control = serveControl(run);
  const { time, disk } = parts.plan.policy.limits;
  const attachment = attach(child, wiring, { maySuspend: time === undefined && disk === undefined });
  parts.actions.watcher =
    wiring.stdin === "terminal"
      ? new AskPrompt(attachment, async (id, answer) =>
          (await parts.actions.approvals()).answer(id, { ...answer, by: host.user }),
        )
      : askNotices;
  const outcome = await run.finish(
    attachment.exited.finally(() => control.close()),
    { isAboutToExit: true, putsOffBulk: !apply },
  );
  const writeFailure = await attachment.detach();
  await control.drained();

  const errors = [...outcome.errors];
  if (writeFailure) errors.push(new CordonError(`Some of the command's output was lost: ${writeFailure.message}`));
  const exitCode = outcome.exitCode || (errors.length > 0 ? EXIT_CORDON_FAILED : 0);
  const willApply = apply === true && exitCode === 0 && outcome.reason === "exit";
  // The sandbox is deleting its files meanwhile. Node would set up this stream as it closes the sandbox's socket.
  void process.stderr;
  // A full pipe blocks `say`, and by then no lock may be held.
  await run.close().finally(() => {
    for (const error of errors) reportError(error);
    say(
      ...limitLines(outcome),
      ...findingLines(outcome, Boolean(quiet)),
      ...(quiet ? [] : summaryLines(parts, outcome, willApply)),
    );
  });
  if (!willApply) return exitCode;
  const { applyRun } = await import("./changes-apply.ts");
  await applyRun(host, { run: parts.store.find(parts.info.id), folder: parts.folder });
  return 0;
}
