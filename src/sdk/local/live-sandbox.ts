import { errorMessage } from "../../core/errors.ts";
import { waitAtMost } from "../../core/wait.ts";
import { serveControl } from "../../run/control/server.ts";
import type { Run } from "../../run/run.ts";
import type { EndedCommands } from "../../run/services/commands.ts";

/** How long another process that reads a command's output slowly can keep an ended sandbox's last resources. */
const DRAINING_MS = 5000;

/** A run of this process's, from its start until the machine has everything back. */
export class LiveSandbox {
  readonly run: Run;
  /** From here on it takes no new work. */
  isFinishing = false;
  /** Its processes are gone, and its files are stored or deleted. Resolves to what went wrong in that, if anything. */
  readonly ended: Promise<string | undefined>;
  readonly released: Promise<void>;

  /** Its commands go to `heir` at the end, so that their output can still be read. */
  constructor(run: Run, heir: EndedCommands) {
    this.run = run;
    const control = serveControl(run);
    const last = run.untilStopped().finally(() => {
      this.isFinishing = true;
      return control.close();
    });
    this.ended = run.finish(last).then(async ({ errors }) => {
      const { commands } = await run.services();
      await Promise.all([commands.settled(), run.filesDiscarded()]);
      for (const [id, command] of commands.ended.all) heir.add(`${run.parts.info.id}/${id}`, command);
      return errors.length > 0 ? errorMessage(errors[0]) : undefined;
    });
    this.released = this.ended.then(async () => {
      await waitAtMost(control.drained(), DRAINING_MS).catch(() => {});
      // What cannot be given back now stays claimed, and a later start sweeps it.
      await run.close().catch(() => {});
    });
  }
}
