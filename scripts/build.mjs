// Builds dist/: the launcher, the command, the console and the SDK.
import { spawn } from "node:child_process";
import { join } from "node:path";
import { buildConsole } from "./build-console.mjs";
import { buildNative } from "./build-native.mjs";
import { bundleCommand } from "./bundle.mjs";
import { bundleSdk } from "./bundle-sdk.mjs";
import { ROOT } from "./steps.mjs";

if (!process.env.CORDON_DIST) {
  // The declarations take about as long as all the rest, so they get a process of their own.
  spawn(process.execPath, [join(ROOT, "scripts/build-types.mjs")], { stdio: "inherit" }).on("exit", (status) => {
    if (status !== 0) process.exitCode = 1;
  });
  await Promise.all([buildConsole(), bundleSdk(), buildNative()]);
}
await bundleCommand();
