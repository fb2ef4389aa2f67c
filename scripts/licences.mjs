// Writes dist/THIRD-PARTY.txt: the licence of each library whose code is in a bundle.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { ROOT } from "./steps.mjs";

const ENTRIES = ["src/cli/main.ts", "src/run/broker/main.ts", "src/sdk/index.ts", "console/src/main.tsx"];
const PREFACE = `Cordon's bundles hold code of the libraries below, each under its own licence.

dist/cli/libpg-query.wasm comes from libpg-query. It holds libpg_query (BSD-3-Clause, https://github.com/pganalyze/libpg_query)
and the parser of PostgreSQL (PostgreSQL License, https://www.postgresql.org/about/licence/).

The programs in dist/native are linked statically with the builder's C library. That is usually the GNU C Library
(LGPL-2.1-or-later, https://www.gnu.org/software/libc/). Their sources are in native/. To link them with another, remove
dist/native: Cordon then compiles them with the machine's own.`;

const manifestOf = (folder) => JSON.parse(readFileSync(join(ROOT, folder, "package.json"), "utf8"));

async function bundledPackages() {
  const { metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: ENTRIES,
    outdir: "unwritten",
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    write: false,
    metafile: true,
  });
  const folders = Object.keys(metafile.inputs).flatMap(
    (path) => path.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? [],
  );
  return [...new Set(folders)].sort();
}

function noticeOf(folder) {
  const { name, version, license } = manifestOf(folder);
  const read = (file) => readFileSync(join(ROOT, folder, file), "utf8").trim();
  const files = readdirSync(join(ROOT, folder));
  const texts = files.filter((file) => /^(licen[cs]e|notice|copying)/i.test(file)).map(read);
  if (texts.length === 0) {
    const readme = files.find((file) => /^readme/i.test(file));
    const section = readme && /^#+ licen[cs]e\b[\s\S]*/im.exec(read(readme))?.[0];
    if (!section) throw new Error(`${name} is bundled, but its package has no licence text.`);
    texts.push(section);
  }
  return [`${"=".repeat(80)}\n${name} ${version} (${license})`, ...texts].join("\n\n");
}

export async function writeLicences() {
  const notices = (await bundledPackages()).map(noticeOf);
  writeFileSync(join(ROOT, "dist/THIRD-PARTY.txt"), `${[PREFACE, ...notices].join("\n\n")}\n`);
}
