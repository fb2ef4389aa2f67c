import { Turns } from "../../core/turns.ts";
import type { CommandInfo, Driver } from "../driver.ts";
import { invalid } from "../errors.ts";
import type { Abortable } from "./options.ts";
import { collect, decoded, type KeptOutput, type LogLine, textOf } from "./output.ts";

/** Linux's numbers, whatever this machine's are. */
const SIGNALS: Record<number, NodeJS.Signals> = {
  1: "SIGHUP",
  2: "SIGINT",
  3: "SIGQUIT",
  9: "SIGKILL",
  15: "SIGTERM",
  18: "SIGCONT",
  19: "SIGSTOP",
};

/** @internal */
export interface CommandState {
  driver: Driver;
  sandboxId: string;
  info: CommandInfo;
  /** Set once the output has been read to its end. */
  output?: KeptOutput;
  /** The copying to the caller's streams. */
  piped?: Promise<unknown>;
  /** Why the caller's input could not be read, for which the command was killed. */
  inputFailure?: unknown;
}

export class Command {
  readonly cmdId: string;
  readonly cwd: string;
  /** Milliseconds since 1970. */
  readonly startedAt: number;
  /** Null until `wait` has seen its end. */
  exitCode: number | null;
  readonly #state: CommandState;
  readonly #input = new Turns();

  /** @internal */
  constructor(state: CommandState) {
    this.#state = state;
    this.cmdId = state.info.id;
    this.cwd = state.info.cwd;
    this.startedAt = Date.parse(state.info.startedAt);
    this.exitCode = state.info.exitCode;
  }

  /** Its output, from its start until its end. `close` ends the loop, and not the command. */
  logs({ signal }: Abortable = {}): AsyncGenerator<LogLine, void, void> & { close(): void; [Symbol.dispose](): void } {
    const { driver, sandboxId, info, output } = this.#state;
    const closing = new AbortController();
    const close = (): void => closing.abort();
    async function* lines(): AsyncGenerator<LogLine, void, void> {
      signal?.addEventListener("abort", close);
      try {
        signal?.throwIfAborted();
        for await (const line of decoded(
          Array.isArray(output) ? output : driver.output(sandboxId, info.id, { signal: closing.signal }),
        )) {
          closing.signal.throwIfAborted();
          yield line;
        }
      } catch (error) {
        if (!closing.signal.aborted) throw error;
      } finally {
        signal?.removeEventListener("abort", close);
      }
      signal?.throwIfAborted();
    }
    return Object.assign(lines(), { close, [Symbol.dispose]: close });
  }

  /** An aborted wait leaves the command running. */
  async wait({ signal }: Abortable = {}): Promise<CommandFinished> {
    const state = this.#state;
    if (state.info.exitCode === null) {
      state.info = await state.driver.getCommand(state.sandboxId, this.cmdId, { wait: true, signal });
    }
    this.exitCode = state.info.exitCode;
    await state.piped;
    if (state.inputFailure) throw state.inputFailure;
    return new CommandFinished(state);
  }

  /** Waits for the end of the output. */
  async output(stream: "stdout" | "stderr" | "both" = "both", { signal }: Abortable = {}): Promise<string> {
    const state = this.#state;
    state.output ??= await collect(state.driver.output(state.sandboxId, this.cmdId, { signal }));
    return textOf(state.output, stream);
  }

  stdout(options?: Abortable): Promise<string> {
    return this.output("stdout", options);
  }

  stderr(options?: Abortable): Promise<string> {
    return this.output("stderr", options);
  }

  async kill(signal: NodeJS.Signals | number = "SIGTERM", options: { abortSignal?: AbortSignal } = {}): Promise<void> {
    const name = typeof signal === "number" ? SIGNALS[signal] : signal;
    if (!name) throw invalid("signal", "Expected a name such as SIGTERM.");
    const { driver, sandboxId } = this.#state;
    await driver.kill(sandboxId, this.cmdId, name, { signal: options.abortSignal });
  }

  /** For a command that was started with `stdin: true`. Writes arrive in the order of the calls. */
  writeStdin(data: string | Uint8Array, options: { abortSignal?: AbortSignal } = {}): Promise<void> {
    return this.#send(typeof data === "string" ? Buffer.from(data) : data, false, options.abortSignal);
  }

  closeStdin(options: { abortSignal?: AbortSignal } = {}): Promise<void> {
    return this.#send(new Uint8Array(), true, options.abortSignal);
  }

  #send(data: Uint8Array, end: boolean, signal: AbortSignal | undefined): Promise<void> {
    const { driver, sandboxId } = this.#state;
    return this.#input.take(() => driver.writeStdin(sandboxId, this.cmdId, data, { end, signal }));
  }
}

export class CommandFinished extends Command {
  /** As a shell gives it: 128 and the number for a signal, so 137 past `timeoutMs`, and 127 for no such program. */
  declare exitCode: number;
}
