// What `npm start`, `npm test` and `npm run bench` share: running a step, and doing only what is missing.
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";

export const ROOT = dirname(import.meta.dirname);

/** Runs a program in the package's folder, and exits if it fails. Its output goes to stderr. */
export function step(program, args, options = {}) {
  const { status, error } = spawnSync(program, args, { cwd: ROOT, stdio: ["ignore", 2, 2], ...options });
  if (error) console.error(`Cannot run ${program}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

function isStale(output, inputs) {
  if (!existsSync(join(ROOT, output))) return true;
  const built = statSync(join(ROOT, output)).mtimeMs;
  const filesOf = (path) =>
    statSync(path).isDirectory() ? readdirSync(path).flatMap((name) => filesOf(join(path, name))) : [path];
  return inputs.flatMap((input) => filesOf(join(ROOT, input))).some((file) => statSync(file).mtimeMs > built);
}

export function installAndBuild() {
  installIfStale();
  buildIfStale();
}

export function installIfStale() {
  if (!isStale("node_modules/.package-lock.json", ["package-lock.json"])) return;
  // An npm that runs this script hands its own flags down.
  const here = ["--global=false", "--location=project", "--dry-run=false", `--prefix=${ROOT}`];
  const args = ["ci", "--ignore-scripts", "--include=dev", "--loglevel=error", ...here];
  // Windows has no program called npm.
  if (process.env.npm_execpath?.endsWith("npm-cli.js")) step(process.execPath, [process.env.npm_execpath, ...args]);
  else step("npm", args);
}

export function buildIfStale() {
  if (isStale("dist/cli/start.js", ["src", "console", "native", "scripts", "package-lock.json"])) {
    step(process.execPath, ["scripts/build.mjs"]);
  }
}
