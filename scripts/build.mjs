// Builds dist/: the command's bundle, the launcher, and the bundle's code cache.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { ROOT } from "./steps.mjs";

const BUNDLE = join(process.env.CORDON_DIST ?? join(ROOT, "dist/cli"), "main.cjs");
const shared = { absWorkingDir: ROOT, bundle: true, platform: "node", target: "node20" };

async function bundleCommand() {
  rmSync(`${BUNDLE}.cache`, { force: true });
  await build({
    ...shared,
    entryPoints: ["src/cli/program.ts"],
    outfile: BUNDLE,
    format: "cjs",
    minifyWhitespace: true,
    lineLimit: 200,
    // bin/load.js calls this function, and has no loader for import().
    banner: { js: "(function (module, require, __dirname) {" },
    footer: { js: "})" },
    supported: { "dynamic-import": false },
    define: { "import.meta.dirname": "__dirname" },
  });
}

// The command has the same code, to compile on first use if there is no compiler now.
async function compileLauncher() {
  const { outputFiles } = await build({
    ...shared,
    entryPoints: ["src/sandbox/container/compile.ts"],
    format: "esm",
    write: false,
    define: { "import.meta.dirname": JSON.stringify(join(ROOT, "dist/cli")) },
  });
  const launcher = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
  try {
    process.stderr.write(launcher.compileLauncher(launcher.BUILT_LAUNCHER, process.env));
  } catch (error) {
    rmSync(launcher.BUILT_LAUNCHER, { force: true });
    console.error(`warning: ${error.message}\n${error.remedy ?? ""}`);
  }
}

// Two empty runs show V8 what a start needs. If they cannot start here, the cache is only smaller.
function saveCodeCache() {
  const folder = mkdtempSync(join(tmpdir(), "cordon-build-"));
  const project = join(folder, "project");
  mkdirSync(project);
  spawnSync("git", ["init", "--quiet"], { cwd: project, env: { PATH: process.env.PATH } });
  writeFileSync(join(project, ".env"), "");
  const runs = [
    ["run", "true"],
    ["run", "--allow", "npm", "--timeout", "1m", "true"],
  ];
  const script = `require(${JSON.stringify(join(ROOT, "bin/load.js"))}).saveCodeCache(${JSON.stringify(runs)})`;
  const env = {
    PATH: process.env.PATH,
    HOME: join(folder, "home"),
    CORDON_HOME: join(folder, "state"),
    CORDON_DIST: process.env.CORDON_DIST,
  };
  spawnSync(process.execPath, ["--eval", script], { cwd: project, env, stdio: "ignore", timeout: 30_000 });
  rmSync(folder, { recursive: true, force: true });
}

await bundleCommand();
if (!process.env.CORDON_DIST) await compileLauncher();
saveCodeCache();
