import { spawnSync } from "node:child_process";
import type { Readable } from "node:stream";
import { errorCode } from "../core/errors.ts";
import type { ExitStatus, SandboxProcess } from "../sandbox/sandbox.ts";
import { isInBackground, type LocalWiring, terminalSize } from "./wiring.ts";

const EXIT_INTERRUPTED = 130;
/** A terminal sends these to a whole job. */
const TO_GROUP: NodeJS.Signals[] = ["SIGINT", "SIGQUIT", "SIGHUP"];
const TO_PROCESS: NodeJS.Signals[] = ["SIGTERM", "SIGUSR1", "SIGUSR2"];

export interface AttachOptions {
  /** False while a limit depends on this process staying awake. */
  maySuspend: boolean;
}

export interface Attachment {
  exited: Promise<ExitStatus>;
  /** Holds back the output and takes the keys, until the function that it returns is called. */
  borrowTerminal(onKeys: (keys: Buffer) => void): () => void;
  /** Gives the signals back, waits for the last output, and restores the terminal. Resolves to a failed write, if any. */
  detach(): Promise<Error | undefined>;
}

/** Joins a process inside to our own streams, terminal and signals. */
export function attach(child: SandboxProcess, wiring: LocalWiring, options: AttachOptions): Attachment {
  const handlers = new Map<NodeJS.Signals, () => void>();
  const isInteractive = wiring.stdin === "terminal";
  let wasInterrupted = false;

  for (const name of [...TO_GROUP, ...TO_PROCESS]) {
    handlers.set(name, () => {
      wasInterrupted ||= name === "SIGINT";
      child.signal(name, TO_GROUP.includes(name) ? "group" : "process");
    });
  }
  if (wiring.size) handlers.set("SIGWINCH", () => child.resize(terminalSize()));
  const suspend = (): void => {
    if (options.maySuspend) {
      if (isInteractive) setRaw(false);
      process.kill(process.pid, "SIGSTOP");
      if (isInteractive && !isInBackground()) setRaw(true);
      if (wiring.size) child.resize(terminalSize());
    }
    child.signal("SIGCONT", "group");
  };
  // Ctrl-Z stops the command first, and us once that has happened.
  handlers.set("SIGTSTP", () => {
    child.onSuspended = () => {
      child.onSuspended = isInteractive ? suspend : undefined;
      suspend();
    };
    child.signal(wiring.size ? "SIGTSTP" : "SIGSTOP", "group");
  });
  if (isInteractive) child.onSuspended = suspend;
  for (const [name, handler] of handlers) process.on(name, handler);

  if (isInteractive) setRaw(true);
  if (wiring.readsInput) process.stdin.on("error", () => child.stdin.end()).pipe(child.stdin);
  else child.stdin.end();
  let isBorrowed = false;
  const copies = [
    copyOutput(
      child.stdout,
      () => process.stdout,
      () => isBorrowed,
    ),
  ];
  if (child.stderr !== child.stdout)
    copies.push(
      copyOutput(
        child.stderr,
        () => process.stderr,
        () => isBorrowed,
      ),
    );

  return {
    // An interrupted command did not do its work, whatever it says.
    exited: child.exited.then((status) =>
      wasInterrupted && status.exitCode === 0 ? { exitCode: EXIT_INTERRUPTED } : status,
    ),
    borrowTerminal(onKeys: (keys: Buffer) => void): () => void {
      isBorrowed = true;
      for (const output of [child.stdout, child.stderr]) output.pause();
      process.stdin.unpipe(child.stdin).on("data", onKeys).resume();
      return () => {
        isBorrowed = false;
        process.stdin.off("data", onKeys).pipe(child.stdin);
        for (const output of [child.stdout, child.stderr]) output.resume();
        // A full-screen program draws itself again.
        child.signal("SIGWINCH", "group");
      };
    },
    async detach(): Promise<Error | undefined> {
      for (const [name, handler] of handlers) process.off(name, handler);
      const failures = await Promise.all(copies);
      if (isInteractive) setRaw(false);
      if (wiring.readsInput) process.stdin.destroy();
      return failures.find((failure) => failure !== undefined);
    },
  };
}

function setRaw(isRaw: boolean): void {
  // A terminal that has hung up refuses, and needs no restoring.
  process.stdin.on("error", () => {}).setRawMode(isRaw);
  // Node's raw mode still turns "\n" into "\r\n", which moves the cursor under a full-screen program.
  if (isRaw) spawnSync("/bin/stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
}

/** If our side is closed, so is the command's pipe, and it gets SIGPIPE as it would outside. */
function copyOutput(from: Readable, open: () => NodeJS.WriteStream, isHeld: () => boolean): Promise<Error | undefined> {
  return new Promise((resolve) => {
    let to: NodeJS.WriteStream | undefined;
    const fail = (error: Error): void => {
      from.destroy();
      resolve(errorCode(error) === "EPIPE" ? undefined : error);
    };
    const finish = (): void => {
      if (to) to.write("", () => resolve(undefined));
      else resolve(undefined);
    };
    from.on("end", finish).on("close", finish);
    from.on("data", (chunk: Buffer) => {
      to ??= open()
        .on("error", fail)
        .on("drain", () => isHeld() || from.resume());
      if (!to.write(chunk)) from.pause();
    });
  });
}
