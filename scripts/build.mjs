import { build } from "esbuild";

await build({
  entryPoints: ["src/cli/program.ts"],
  outfile: `${process.env.CORDON_DIST ?? "dist"}/cli.cjs`,
  bundle: true,
  platform: "node",
  target: "node20",
  format: "cjs",
});
