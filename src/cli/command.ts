import type { Command } from "commander";
import type { HostContext } from "../core/host-context.ts";

/**
 * Adds commands to the program. An action sets `process.exitCode` or throws a `CordonError`.
 * It imports what it needs when it runs, so that no command pays for another's libraries.
 */
export type Register = (program: Command, host: HostContext) => void;
