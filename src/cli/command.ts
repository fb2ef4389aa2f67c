import type { Command } from "commander";
import type { HostContext } from "../core/host-context.ts";

/**
 * Adds commands to the program. An action sets `process.exitCode` or throws a `CordonError`.
 * It imports what it needs when it runs, so that no command pays for another's libraries.
 */
export type Register = (program: Command, host: HostContext) => void;

export const RUN_REFERENCE = "a name, an id or an id's prefix";
export const RUN_OR_LATEST = `${RUN_REFERENCE} (default: this project's latest run)`;

/** Reads an option that can be given several times. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
