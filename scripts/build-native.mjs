// Builds dist/native/, with the code by which the command compiles at first use what it finds missing there.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { ROOT } from "./steps.mjs";

async function loadCompiler() {
  const { outputFiles } = await build({
    entryPoints: [join(ROOT, "src/sandbox/container/compile.ts")],
    bundle: true,
    platform: "node",
    format: "esm",
    write: false,
    define: { "import.meta.dirname": JSON.stringify(join(ROOT, "dist/cli")) },
  });
  const { text } = outputFiles[0];
  return { text, ...(await import(`data:text/javascript,${encodeURIComponent(text)}`)) };
}

/** True if the programs for `arch` are there, and static. A failure is only a warning. */
export async function buildNative(arch = process.arch, env = process.env) {
  if (process.platform !== "linux") return false;
  const compiler = await loadCompiler();
  const paths = ["cordon-init", "cordon-hook", "cordon-guest", "sources"].map((name) => compiler.builtPath(name, arch));
  const [launcher, hook, guest, stamp] = paths;
  const sources = [await compiler.hashOfSources(), env.CC, compiler.text].join("\n");
  const digest = createHash("sha256").update(sources).digest("hex");
  if ([launcher, hook, stamp].every(existsSync) && readFileSync(stamp, "utf8") === digest) return true;

  for (const path of paths) rmSync(path, { force: true });
  try {
    process.stderr.write(compiler.compileHookClient(hook, env));
    try {
      process.stderr.write(compiler.compileLauncher(launcher, env, compiler.STATIC));
    } catch {
      process.stderr.write(compiler.compileLauncher(launcher, env));
      console.error("warning: The compiler has no static C library, so this launcher suits only this machine.");
      return false;
    }
    // VMs run on no other processor.
    if (arch === "x64") process.stderr.write(compiler.compileGuest(guest, env));
    writeFileSync(stamp, digest);
    return true;
  } catch (error) {
    console.error(`warning: ${error.message}\n${error.remedy ?? ""}`);
    return false;
  }
}
