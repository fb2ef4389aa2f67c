// Loads the command's chunks as they are needed, each with V8's code cache if the build made one.
// start.js holds all those that a plain `cordon run` needs. scripts/bundle.mjs writes these files.
const { readFileSync, writeFileSync } = require("node:fs");
const { dirname } = require("node:path");
const { Script } = require("node:vm");

const folder = `${dirname(__dirname)}/dist/cli`;
const dist = process.env.CORDON_DIST ?? folder;
const THIS_NODE = `${process.version} ${process.arch}`;
const definitions = {};
const modules = {};
const scripts = new Map();

function readIfPresent(path, encoding) {
  try {
    return readFileSync(path, encoding);
  } catch {
    return undefined;
  }
}

let cacheOf = (name) => readIfPresent(`${dist}/${name}.cache`);

/** The build's caches serve only the Node that made them, and are in no package. */
function chooseCaches(purpose) {
  if (readIfPresent(`${dist}/node.cache`, "utf8") === THIS_NODE) return;
  cacheOf = require("./own-caches.js").openOwnCaches(dist, purpose, scripts);
}

function define(name) {
  const file = `${dist}/${name}`;
  const source = readIfPresent(file, "utf8");
  if (source === undefined) require("./cannot-start.js").notBuilt(file);
  const script = new Script(source, { filename: file, cachedData: cacheOf(name) });
  scripts.set(file, script);
  Object.assign(definitions, script.runInThisContext());
}

function load(name) {
  if (!name.startsWith("./")) return require(name);
  if (!modules[name]) {
    if (!definitions[name]) define(name);
    modules[name] = { exports: {} };
    definitions[name](modules[name], load, folder);
  }
  return modules[name].exports;
}

exports.start = async (args) => {
  const command = args.some((word) => word === "--help" || word === "-h") ? "help" : args[0];
  chooseCaches(command === "run" || command === "hook" ? command : "other");
  if (command === "hook") {
    define("start-hook.js");
    return load("./hook.js").hook(args.slice(1));
  }
  define("start.js");
  await load("./main.js").main(args);
};

exports.serveBroker = () => load("./broker.js").main();

/** For the build: saves what V8 has compiled so far, and returns the names of the chunks that were used. */
exports.saveCodeCaches = () => {
  for (const [file, script] of scripts) writeFileSync(`${file}.cache`, script.createCachedData());
  writeFileSync(`${dist}/node.cache`, THIS_NODE);
  return Object.keys(modules);
};
