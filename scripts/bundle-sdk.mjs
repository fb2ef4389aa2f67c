// Builds dist/sdk/, which `import … from "cordon"` loads. The engine is in chunks that load with the first local sandbox.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { ROOT } from "./steps.mjs";

// Two folders down, as src/core/package-root.ts expects.
const FOLDER = join(ROOT, "dist/sdk");
// For the CommonJS packages in the bundle.
const REQUIRE =
  'import { createRequire as __require_from } from "node:module"; const require = __require_from(import.meta.url);';

export async function bundleSdk() {
  rmSync(FOLDER, { recursive: true, force: true });
  await build({
    absWorkingDir: ROOT,
    entryPoints: ["src/sdk/index.ts"],
    outdir: FOLDER,
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    banner: { js: REQUIRE },
  });
}
