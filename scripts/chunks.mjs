// Compiles the command to chunks, and writes them as the plain functions that bin/load.js calls.
import { writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { build, transform } from "esbuild";
import { ROOT } from "./steps.mjs";

const ENTRY_POINTS = {
  main: "src/cli/main.ts",
  broker: "src/run/broker/main.ts",
  hook: "src/cli/commands/hook-action.ts",
};
const AS_MODULE = { bundle: true, format: "esm", platform: "node", target: "node20", write: false };
const IMPORTED_CHUNK = /^import (?:\{[^}]*\} from )?"(\.\/[^"]+)";$/gm;
const EXPORTED_NAMES = /^export \{([^}]*)\};$/m;

/** Each chunk's text as a module, by the name that others import it by. */
export async function compileChunks() {
  const { outputFiles } = await build({
    ...AS_MODULE,
    absWorkingDir: ROOT,
    entryPoints: ENTRY_POINTS,
    outdir: "dist/cli",
    splitting: true,
    define: { "import.meta.dirname": "__dirname" },
  });
  return new Map(outputFiles.map(({ path, text }) => [`./${basename(path)}`, text]));
}

export async function writeChunk(file, name, chunks) {
  writeDefinitions(file, [await asFunction(name, chunks.get(name))]);
}

/**
 * Writes the chunks that a command loaded, in that order, to one file. All that one `import()` brought in become one
 * function, since a hundred small ones that pass names to each other take milliseconds. Those of `later`
 * are joined too, but each such group gets a file of its own.
 */
export async function writeJoinedChunks(file, chunks, first, later = []) {
  const placed = new Set();
  const definitions = [];
  for (const name of [...first, ...later]) {
    if (placed.has(name)) continue;
    const members = new Set([name]);
    for (const member of members) {
      placed.add(member);
      for (const [, other] of chunks.get(member).matchAll(IMPORTED_CHUNK)) if (!placed.has(other)) members.add(other);
    }
    const group = `./joined-${basename(file, ".js")}-${basename(name)}`;
    const definition = await asFunction(group, await joined(members, chunks));
    if (first.includes(name)) definitions.push(definition);
    else writeDefinitions(join(dirname(file), group), [definition]);
    for (const member of members) definitions.push(`${JSON.stringify(member)}:${JSON.stringify(group)}`);
  }
  writeDefinitions(file, definitions);
}

/** One module. For each member, its `members` has a function that returns what that one exports. */
async function joined(members, chunks) {
  const imports = [];
  const entries = [...members].map((member, index) => {
    const listed = EXPORTED_NAMES.exec(chunks.get(member))?.[1].split(",") ?? [];
    const names = listed.map((text) => text.trim().split(" ").at(-1)).filter(Boolean);
    if (/^export default /m.test(chunks.get(member))) names.push("default");
    imports.push(`import {${names.map((name) => `${name} as ${name}$${index}`)}} from "${member}";`);
    return `"${member}": () => ({${names.map((name) => `${name}: ${name}$${index}`)}})`;
  });
  const fromMemory = (esbuild) => {
    esbuild.onResolve({ filter: /./ }, ({ path, kind }) =>
      members.has(path) && kind === "import-statement" ? { path, namespace: "chunk" } : { path, external: true },
    );
    esbuild.onLoad({ filter: /./ }, ({ path }) => ({ contents: chunks.get(path) }));
  };
  const { outputFiles } = await build({
    ...AS_MODULE,
    stdin: { contents: `${imports.join("\n")}\nexport const members = {${entries}};` },
    plugins: [{ name: "chunks", setup: fromMemory }],
  });
  return outputFiles[0].text;
}

async function asFunction(name, module) {
  const { code } = await transform(asFunctionBody(module), { minify: true, lineLimit: 200 });
  return `${JSON.stringify(name)}(module, require, __dirname) {"use strict";${code}}`;
}

/**
 * Rewrites the import and export statements that esbuild puts on lines of their own. Its own conversion adds a
 * getter for each name, which costs 2 ms of every start. Chunks have no cycles, so plain values will do.
 */
function asFunctionBody(module) {
  const renamed = (names, order) => names.replace(/(\S+) as ([^\s,]+)/g, order);
  return module
    .replace(
      /^import (\{[^}]*\}) from ("[^"]+");$/gm,
      (_, names, from) => `const ${renamed(names, "$1: $2")} = require(${from});`,
    )
    .replace(/^import (?:\* as )?(\S+) from ("[^"]+");$/gm, "const $1 = require($2);")
    .replace(/^import ("[^"]+");$/gm, "require($1);")
    .replace(/^export (\{[^}]*\});$/gm, (_, names) => `module.exports = ${renamed(names, "$2: $1")};`)
    .replace(/^export default /gm, "module.exports.default = ")
    .replace(/\bimport\(("[^"]+")\)/g, "Promise.resolve($1).then(require)");
}

function writeDefinitions(file, definitions) {
  writeFileSync(file, `({${definitions.join(",\n")}})`);
}
