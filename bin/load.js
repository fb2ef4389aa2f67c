// Loads the bundle with V8's code cache, which saves most of the time that compiling it takes.
const { readFileSync, writeFileSync } = require("node:fs");
const { dirname, join } = require("node:path");
const { Script } = require("node:vm");

const folder = join(dirname(__dirname), "dist/cli");
const bundle = join(process.env.CORDON_DIST ?? folder, "main.cjs");
const codeCache = `${bundle}.cache`;

function readIfPresent(path, encoding) {
  try {
    return readFileSync(path, encoding);
  } catch {
    return undefined;
  }
}

function load() {
  const source = readIfPresent(bundle, "utf8");
  if (source === undefined) {
    console.error(`cordon: Cordon is not built yet. In ${dirname(__dirname)}, run: npm ci && npm run build`);
    process.exit(125);
  }
  // V8 ignores a cache from another version of Node.
  const script = new Script(source, { filename: bundle, cachedData: readIfPresent(codeCache) });
  const module = { exports: {} };
  script.runInThisContext()(module, require, folder);
  return { script, main: module.exports.main };
}

exports.start = (args) => load().main(args);

/** Runs command lines, then saves what V8 compiled for them. */
exports.saveCodeCache = async (commandLines) => {
  const { script, main } = load();
  for (const args of commandLines) await main(args);
  writeFileSync(codeCache, script.createCachedData());
};
