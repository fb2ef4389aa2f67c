import { EXIT_CORDON_FAILED, errorCode, errorMessage } from "../core/errors.ts";
import { say } from "./output.ts";

/** Standard output for a reader that can be slow, or leave early as `head` does. */
export class Listing {
  isClosed = false;

  constructor() {
    process.stdout.on("error", (error) => {
      if (!this.isClosed && errorCode(error) !== "EPIPE") {
        say(`Cannot write the output: ${errorMessage(error)}`);
        process.exitCode = EXIT_CORDON_FAILED;
      }
      this.isClosed = true;
    });
  }

  /** Waits while the reader is behind. The line is escaped already. */
  async write(line: string): Promise<void> {
    await new Promise<void>((resolve) => {
      if (process.stdout.write(`${line}\n`, () => resolve())) resolve();
    });
  }
}
