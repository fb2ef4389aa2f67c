import type { Readable, Writable } from "node:stream";
import type { CommandSpec, Driver } from "../driver.ts";
import { invalid, SandboxError } from "../errors.ts";
import { Command, type CommandState } from "./command.ts";
import { type Abortable, checkKeys } from "./options.ts";
import { collect, copyOutput } from "./output.ts";

export interface RunCommandParams extends Omit<CommandSpec, "stdin">, Abortable {
  /** Resolves once it has started. */
  detached?: boolean;
  /** All of its input, or `true` to keep it open for `writeStdin`. Left out: none. */
  stdin?: boolean | string | Uint8Array | Readable | AsyncIterable<string | Uint8Array>;
  /** Gets a copy of the output, and is not ended. */
  stdout?: Writable;
  stderr?: Writable;
  onStart?: (command: Command) => void | Promise<void>;
}

const KEYS = [
  ...["cmd", "args", "cwd", "env", "timeoutMs", "grants"],
  ...["detached", "signal", "stdin", "stdout", "stderr", "onStart"],
];

/** An abort, or any other failure on the way, kills the command: nobody would be left to do it. */
export async function runCommand(driver: Driver, sandboxId: string, params: RunCommandParams): Promise<Command> {
  checkKeys(params, KEYS);
  const { cmd, args, cwd, env, timeoutMs, grants, detached, signal, stdin = false, stdout, stderr, onStart } = params;
  if (stdin === true && !detached && !onStart) {
    throw invalid("stdin", "Nobody could write to it.", "Set detached, or give the input itself as stdin.");
  }
  const input = typeof stdin === "boolean" ? undefined : piecesOf(stdin);
  signal?.throwIfAborted();
  const spec = { cmd, args, cwd, env, timeoutMs, grants, stdin: stdin !== false };
  const state: CommandState = { driver, sandboxId, info: await driver.startCommand(sandboxId, spec, { signal }) };
  const command = new Command(state);
  const kill = (): Promise<void> => command.kill("SIGKILL").catch(() => {});
  if (input) {
    feed(command, input).catch((error: unknown) => {
      if (state.info.exitCode !== null) return;
      // The command must not take a part of its input for the whole.
      state.inputFailure = error;
      void kill();
    });
  }
  try {
    signal?.throwIfAborted();
    if (detached) {
      signal?.addEventListener("abort", kill, { once: true });
      if (stdout || stderr) state.piped = copyOutput(driver.output(sandboxId, command.cmdId, { signal }), params);
      state.piped?.catch(() => {});
      await onStart?.(command);
      return command;
    }
    const output = collect(driver.output(sandboxId, command.cmdId, { signal }), params);
    const [kept, finished] = await Promise.all([output, command.wait({ signal }), onStart?.(command)]);
    state.output = kept;
    return finished;
  } catch (error) {
    await kill();
    signal?.throwIfAborted();
    throw error;
  } finally {
    // An open stream such as process.stdin would keep the process alive.
    if (!detached) (stdin as Partial<Readable>).destroy?.();
  }
}

type Pieces = AsyncIterable<string | Uint8Array> | Iterable<string | Uint8Array>;

function piecesOf(stdin: unknown): Pieces {
  if (typeof stdin === "string" || stdin instanceof Uint8Array) return [stdin];
  if (Symbol.asyncIterator in Object(stdin)) return stdin as Pieces;
  throw invalid("stdin", "Expected text, bytes, a stream or true.");
}

async function feed(command: Command, input: Pieces): Promise<void> {
  for await (const piece of input) if (!(await isTaken(command.writeStdin(piece)))) return;
  await isTaken(command.closeStdin());
}

/** A command may end without reading all of its input. */
async function isTaken(writing: Promise<void>): Promise<boolean> {
  try {
    await writing;
    return true;
  } catch (error) {
    if (error instanceof SandboxError && (error.code === "conflict" || error.code === "not_running")) return false;
    throw error;
  }
}
