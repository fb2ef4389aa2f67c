import { randomUUID } from "node:crypto";
import { join, posix } from "node:path";
import { CordonError, errorMessage } from "../../core/errors.ts";
import { PIPES } from "../../sandbox/sandbox.ts";
import type { Run } from "../run.ts";
import { type CommandInfo, type CommandSpec, KeptCommand, noSuchCommand } from "./kept-command.ts";
import { OutputLog } from "./output-log.ts";

const MOST_RUNNING = 256;
const MOST_KEPT = { commands: 512, files: 128, bytes: 512 * 1024 * 1024 };

/** Commands that have ended, oldest first. The oldest are forgotten to keep within bounds. */
export class EndedCommands {
  readonly all = new Map<string, KeptCommand>();
  private files = 0;
  private bytes = 0;

  add(key: string, command: KeptCommand): void {
    this.all.set(key, command);
    this.count(command, 1);
    for (const oldest of this.all.keys()) {
      if (this.all.size <= MOST_KEPT.commands && this.files <= MOST_KEPT.files && this.bytes <= MOST_KEPT.bytes) break;
      this.drop(oldest);
    }
  }

  drop(key: string): void {
    const command = this.all.get(key);
    if (!command) return;
    this.all.delete(key);
    this.count(command, -1);
    command.drop();
  }

  private count({ log }: KeptCommand, sign: number): void {
    this.files += sign * Number(log.hasFile);
    this.bytes += sign * log.size;
  }
}

/** The commands that programs have started in one run. */
export class Commands {
  readonly ended = new EndedCommands();
  private readonly run: Run;
  private readonly running = new Map<string, KeptCommand>();
  private readonly followed = new Set<Promise<void>>();

  constructor(run: Run) {
    this.run = run;
  }

  async start(spec: CommandSpec, user: string): Promise<CommandInfo> {
    const { run } = this;
    const { env = {}, grants } = spec;
    const [argv, cwd] = [[spec.cmd, ...(spec.args ?? [])], posix.resolve(run.parts.plan.cwd, spec.cwd ?? "")];
    await run.parts.conceal(env);
    if (run.isStopping) throw new CordonError("The sandbox is stopping.", { code: "not_running" });
    if (this.running.size >= MOST_RUNNING)
      throw new CordonError(`A sandbox can run ${MOST_RUNNING} commands at once.`, { code: "quota" });
    const id = `cmd_${randomUUID().replaceAll("-", "").slice(0, 12)}`;
    const info: CommandInfo = { id, argv, cwd, startedAt: new Date().toISOString(), exitCode: null };
    const kept = new KeptCommand(
      info,
      new OutputLog(join(run.parts.folder, `${id}.output`)),
      run.parts.pod !== undefined,
    );
    const command = { argv, cwd, env, user, wiring: PIPES };
    this.running.set(id, kept);
    try {
      // An empty list holds no grant. It must not fall back to the run's own container, which holds them all.
      const child = grants ? await run.spawnHolding(grants, command) : run.spawn(command);
      const followed: Promise<void> = kept
        .follow(child, spec, () => this.room())
        .then(() => {
          this.followed.delete(followed);
          if (this.running.delete(id)) this.ended.add(id, kept);
        });
      this.followed.add(followed);
      await child.started;
      return { ...info, exitCode: null };
    } catch (error) {
      this.running.delete(id);
      if (!errorMessage(error).startsWith("The sandbox could not enter ")) throw error;
      throw new CordonError(errorMessage(error), { place: "cwd", cause: error });
    }
  }

  get(id: string): KeptCommand {
    const command = this.running.get(id) ?? this.ended.all.get(id);
    if (command) return command;
    if (!this.run.parts.pod?.resumed) throw noSuchCommand(id);
    throw new CordonError(
      `There is no command "${id}" any more: the sandbox moved to another replica, which ended its commands. None is run again.`,
      { remedy: "Its files are kept. Check what the command had done before you start it again.", code: "not_found" },
    );
  }

  /** Once the run's processes have been killed: resolves when every command is among `ended`. */
  async settled(): Promise<void> {
    await Promise.all(this.followed);
  }

  private room(): number {
    let room = MOST_KEPT.bytes;
    for (const { log } of this.running.values()) room -= log.size;
    return room;
  }
}
