import { createWriteStream } from "node:fs";
import type { Readable, Writable } from "node:stream";
import { errorCode } from "../core/errors.ts";

/** Copies a command's output to one of our own streams. */
export class OutputCopy {
  /** Resolves to the error, if output was lost for another reason than a closed pipe. */
  readonly done: Promise<Error | undefined>;
  private readonly from: Readable;
  private readonly open: () => Writable;
  private to: Writable | undefined;
  private isHeld = false;

  constructor(from: Readable, fd: 1 | 2, isTerminal: boolean) {
    this.from = from;
    let settle: (failure?: Error) => void = () => {};
    this.done = new Promise((resolve) => {
      settle = resolve;
    });
    const fail = (error: Error): void => {
      // The command's pipe closes too, and it gets SIGPIPE as it would outside.
      from.destroy();
      settle(errorCode(error) === "EPIPE" ? undefined : error);
    };
    this.open = () => {
      // Node's own stream for a terminal blocks, so one that stops reading would stop every limit.
      const stream = isTerminal
        ? createWriteStream("", { fd, autoClose: false })
        : fd === 1
          ? process.stdout
          : process.stderr;
      return (stream as Writable).on("error", fail).on("drain", () => this.isHeld || from.resume());
    };
    const finish = (): void => (this.to ? void this.to.write("", () => setImmediate(settle)) : settle());
    from.on("end", finish).on("close", finish);
    from.on("data", (chunk: Buffer) => this.write(chunk) || from.pause());
  }

  /** Behind whatever of the command's output is still on its way. */
  write(data: Buffer | string): boolean {
    this.to ??= this.open();
    return this.to.write(data);
  }

  hold(isHeld: boolean): void {
    this.isHeld = isHeld;
    if (isHeld) this.from.pause();
    else this.from.resume();
  }
}
