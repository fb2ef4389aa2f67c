// Makes all that the package holds. npm runs this before it packs, in an install from git, and after npm ci in a clone.
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, realpathSync, rmSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { buildIfStale, installIfStale, ROOT } from "./steps.mjs";

const ARM_COMPILER = "aarch64-linux-gnu-gcc";
const isPacking = process.env.npm_command === "pack";

// In any other case, npm may be in the middle of installing them.
if (isPacking || !existsSync(join(ROOT, "node_modules/esbuild"))) installIfStale();
buildIfStale();
await (await import("./licences.mjs")).writeLicences();
if (isPacking) await buildForOtherMachines();
else unlinkTemporaryClone();

/**
 * In a global install from git, an inner npm first links the temporary clone into the prefix. The outer one, which runs
 * this script last, would unpack through that link, and then delete the clone.
 */
function unlinkTemporaryClone() {
  const { npm_config_global, npm_config_global_prefix, _PACOTE_NO_PREPARE_: isInner } = process.env;
  if (npm_config_global !== "true" || isInner || !/_cacache\/tmp\/git-clone[^/]+$/.test(ROOT)) return;
  const installed = `${npm_config_global_prefix}/lib/node_modules/cordon`;
  if (!existsSync(installed) || realpathSync(installed) !== ROOT) return;
  unlinkSync(installed);
  // The link took the place of a folder that already held the package's one dependency.
  cpSync(join(ROOT, "node_modules/zod"), join(installed, "node_modules/zod"), { recursive: true });
}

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
