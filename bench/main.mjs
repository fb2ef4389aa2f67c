// Prints every figure. Each is a ratio of two things measured in this run.
import { installAndBuild, step } from "../scripts/steps.mjs";

installAndBuild();
for (const name of ["start", "memory"]) step(process.execPath, [`bench/${name}.mjs`], { stdio: "inherit" });
