import fc from "fast-check";

// A fixed seed makes a failure reproducible. Set FUZZ_SEED to explore.
fc.configureGlobal({ seed: Number(process.env.FUZZ_SEED ?? 20_261_225) });
