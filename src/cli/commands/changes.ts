import type { Register } from "../command.ts";

export const registerChangeCommands: Register = () => {};
