// Builds a Cordon that can do without its layers, and runs the drill in it.
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { GUEST_KERNEL } from "../e2e/back-ends.ts";
import { startPostgres } from "../servers/postgres.mjs";

const ROOT = join(import.meta.dirname, "../..");
const STAND_INS = join(import.meta.dirname, "stand-ins");
const REPLACED = new Map(
  Object.entries({
    "src/gateway/gateway.ts": "gateway.ts",
    "src/record/writer.ts": "record.ts",
    "src/sandbox/container/compile.ts": "compile.ts",
    "src/workspace/changes/git-folders.ts": "git-folders.ts",
  }).map(([real, standIn]) => [join(ROOT, real), join(STAND_INS, standIn)]),
);

const replaceModules = {
  name: "stand-ins",
  setup(bundler) {
    bundler.onResolve({ filter: /^\..*\.ts$/ }, ({ path, importer, resolveDir }) => {
      const standIn = REPLACED.get(resolve(resolveDir, path));
      return standIn && standIn !== importer ? { path: standIn } : undefined;
    });
  },
};

/** The compiler that a guest's programs are built with, which then links guest-root.c into them. */
function guestRootCompiler() {
  const source = join(STAND_INS, "guest-root.c");
  const wrapped = new Set([...readFileSync(source, "utf8").matchAll(/__wrap_(\w+)/g)].map(([, name]) => name));
  return ["cc", "-I.", source, ...[...wrapped].map((name) => `-Wl,--wrap=${name}`)].join(" ");
}

export async function buildDrill() {
  const folder = mkdtempSync(join(tmpdir(), "cordon-stand-ins-"));
  const [driver, home, state] = ["driver.cjs", "home", "state"].map((name) => join(folder, name));
  // The package as it is, but for the broker's program.
  const withBadBroker = join(folder, "package");
  mkdirSync(join(withBadBroker, "bin"), { recursive: true });
  for (const name of readdirSync(ROOT).filter((one) => one !== "bin"))
    symlinkSync(join(ROOT, name), join(withBadBroker, name));
  writeFileSync(join(withBadBroker, "bin/package.json"), '{ "type": "commonjs" }');
  cpSync(join(ROOT, "dist/cli/libpg-query.wasm"), join(withBadBroker, "bin/libpg-query.wasm"));
  mkdirSync(home);
  // A cache of its own, so that no other test ever restores such a guest.
  cpSync(GUEST_KERNEL, join(state, "cache/vm/kernel"), { recursive: true });

  const options = { bundle: true, platform: "node", format: "cjs", logLevel: "error" } as const;
  const [postgres] = await Promise.all([
    startPostgres({ host: "db.drill.test" }),
    build({
      ...options,
      entryPoints: [join(import.meta.dirname, "driver.ts")],
      outfile: driver,
      plugins: [replaceModules],
      define: { "import.meta.dirname": "process.env.DRILL_BUNDLE" },
    }),
    build({
      ...options,
      entryPoints: [join(STAND_INS, "broker.ts")],
      outfile: join(withBadBroker, "bin/broker.js"),
      define: { "import.meta.dirname": JSON.stringify(join(ROOT, "dist/cli")) },
    }),
  ]);

  let orders = 0;
  return {
    /** Resolves to the results by the probe's id. */
    async without(layers: string[]) {
      const env = {
        PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
        HOME: home,
        CORDON_HOME: state,
        DATABASE_URL: postgres.url,
        DRILL_ORDER: `${++orders}`,
        DRILL_FAILED: layers.join(" "),
        DRILL_POLICY: join(import.meta.dirname, "policy.yaml"),
        DRILL_BUNDLE: join(layers.includes("broker") ? withBadBroker : ROOT, "dist/cli"),
        ...(layers.includes("container") && { CC: guestRootCompiler() }),
      };
      const { stdout } = await promisify(execFile)(process.execPath, [driver], { env, cwd: home });
      return Object.fromEntries(JSON.parse(stdout).map((result) => [result.id, result]));
    },
    async remove() {
      await postgres.stop();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
