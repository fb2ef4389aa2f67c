// Makes all that the package holds. npm runs this before it packs, in an install from git, and after npm ci in a clone.
import { spawnSync } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { buildIfStale, installIfStale, ROOT } from "./steps.mjs";

const ARM_COMPILER = "aarch64-linux-gnu-gcc";
const isPacking = process.env.npm_command === "pack";

// In any other case, npm may be in the middle of installing them.
if (isPacking || !existsSync(join(ROOT, "node_modules/esbuild"))) installIfStale();
buildIfStale();
await (await import("./licences.mjs")).writeLicences();
if (isPacking) await buildForOtherMachines();

async function buildForOtherMachines() {
  const { buildNative } = await import("./build-native.mjs");
  if (process.platform !== "linux") return console.error("warning: Packed off Linux, so it has no prebuilt launcher.");
  if (!(await buildNative())) {
    console.error("A package needs a static launcher. Install gcc and libc6-dev (glibc-static on Fedora).");
    process.exit(1);
  }
  if (process.arch === "arm64") return;
  if (spawnSync(ARM_COMPILER, ["--version"]).status === 0 && (await buildNative("arm64", armEnv()))) return;
  for (const name of ["cordon-init", "cordon-hook"]) rmSync(join(ROOT, `dist/native/${name}-arm64`), { force: true });
  console.error(`note: Without ${ARM_COMPILER}, the package compiles its launcher at first use on arm64.`);
}

function armEnv() {
  return { ...process.env, CC: ARM_COMPILER };
}
