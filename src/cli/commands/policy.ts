import type { Register } from "../command.ts";

export const registerPolicyCommands: Register = () => {};
