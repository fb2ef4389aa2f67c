import type { Register } from "../command.ts";

export const registerRecordCommands: Register = () => {};
