import { CordonError, EXIT_CORDON_FAILED, errorCode, errorMessage } from "../core/errors.ts";
import { say } from "./output.ts";

/** Tells the person what failed, and returns the exit code for it. */
export function reportError(error: unknown): number {
  if (error instanceof CordonError) {
    say(...error.message.split("\n"), ...(error.remedy?.split("\n") ?? []));
    return error.exitCode;
  }
  const code = errorCode(error);
  const isBug = error instanceof Error && code === undefined;
  say(...((isBug && error.stack) || errorMessage(error)).split("\n"));
  if (code === "ENOSPC" || code === "EDQUOT")
    say("The disk is full. Free some space (see cordon prune), and try again.");
  return EXIT_CORDON_FAILED;
}
