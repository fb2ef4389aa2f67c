import { spawnSync } from "node:child_process";
import type { ExitStatus, SandboxProcess } from "../sandbox/sandbox.ts";
import { OutputCopy } from "./output-copy.ts";
import { isInBackground, type LocalWiring, terminalSize } from "./wiring.ts";

const EXIT_INTERRUPTED = 130;
const TIME_TO_SUSPEND_MS = 2000;
/** Plainly, and in the two extended keyboard protocols that a program can turn on. */
const CTRL_Z = ["\x1a", "\x1b[122;5u", "\x1b[27;5;122~"];
/** A terminal sends these to a whole job. */
const TO_GROUP: NodeJS.Signals[] = ["SIGINT", "SIGQUIT", "SIGHUP"];
const TO_PROCESS: NodeJS.Signals[] = ["SIGTERM", "SIGUSR1", "SIGUSR2"];

export interface AttachOptions {
  /** False while a limit depends on this process staying awake. */
  maySuspend: boolean;
}

export interface Attachment {
  exited: Promise<ExitStatus>;
  /** Writes to our stdout, behind the output that is on its way there. */
  write(text: string): void;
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
  // Only the person may suspend us. A workload that could would be free of the limits that we keep.
  let suspensionAskedAt = 0;
  const suspend = (): void => {
    if (options.maySuspend && Date.now() - suspensionAskedAt < TIME_TO_SUSPEND_MS) {
      suspensionAskedAt = 0;
      if (isInteractive) setRaw(false);
      process.kill(process.pid, "SIGSTOP");
      if (isInteractive && !isInBackground()) setRaw(true);
      if (wiring.size) child.resize(terminalSize());
    }
    child.signal("SIGCONT", "group");
  };
  // Ctrl-Z stops the command first, and us once that has happened.
  handlers.set("SIGTSTP", () => {
    suspensionAskedAt = Date.now();
    child.onSuspended = () => {
      child.onSuspended = isInteractive ? suspend : undefined;
      suspend();
    };
    child.signal(wiring.size ? "SIGTSTP" : "SIGSTOP", "group");
  });
  if (isInteractive) {
    child.onSuspended = suspend;
    process.stdin.on("data", (keys: Buffer) => {
      if (CTRL_Z.some((spelling) => keys.includes(spelling))) suspensionAskedAt = Date.now();
    });
  }
  for (const [name, handler] of handlers) process.on(name, handler);

  if (isInteractive) setRaw(true);
  if (wiring.readsInput) process.stdin.on("error", () => child.stdin.end()).pipe(child.stdin);
  else child.stdin.end();
  const output = new OutputCopy(child.stdout, 1, wiring.stdout === "terminal");
  const copies =
    child.stderr === child.stdout ? [output] : [output, new OutputCopy(child.stderr, 2, wiring.stderr === "terminal")];

  return {
    // An interrupted command did not do its work, whatever it says.
    exited: child.exited.then((status) =>
      wasInterrupted && status.exitCode === 0 ? { exitCode: EXIT_INTERRUPTED } : status,
    ),
    write: (text) => void output.write(text),
    borrowTerminal(onKeys: (keys: Buffer) => void): () => void {
      for (const copy of copies) copy.hold(true);
      process.stdin.unpipe(child.stdin).on("data", onKeys).resume();
      return () => {
        process.stdin.off("data", onKeys).pipe(child.stdin);
        for (const copy of copies) copy.hold(false);
        // A full-screen program draws itself again.
        child.signal("SIGWINCH", "group");
      };
    },
    async detach(): Promise<Error | undefined> {
      for (const [name, handler] of handlers) process.off(name, handler);
      const failures = await Promise.all(copies.map((copy) => copy.done));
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
