import fc from "fast-check";

/** A fixed seed makes a failure reproducible. Set FUZZ_SEED to explore. */
export const SEED = Number(process.env.FUZZ_SEED ?? 20_261_225);

fc.configureGlobal({ seed: SEED });
