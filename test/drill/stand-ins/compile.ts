// In place of src/sandbox/container/compile.ts. With no guest built ahead, one is compiled, and CC can add guest-root.c.
export * from "../../../src/sandbox/container/compile.ts";

export const BUILT_GUEST = "";
