// Loads the command's chunks as they are needed, each with V8's code cache if the build made one.
// Each start*.js holds all those that one kind of command needs. scripts/chunks.mjs writes these files.
const { readFileSync, writeFileSync } = require("node:fs");
const { dirname } = require("node:path");
const { Script } = require("node:vm");

const folder = `${dirname(__dirname)}/dist/cli`;
const dist = process.env.CORDON_DIST ?? folder;
const THIS_NODE = `${process.version} ${process.arch}`;
const definitions = {};
const modules = new Map();
const scripts = new Map();

function readIfPresent(path, encoding) {
  try {
    return readFileSync(path, encoding);
  } catch {
    return undefined;
  }
}

let caches = { read: (name) => readIfPresent(`${dist}/${name}.cache`), save() {} };

/** The build's caches serve only the Node that made them, and are in no package. */
function chooseCaches(purpose) {
  if (readIfPresent(`${dist}/node.cache`, "utf8") === THIS_NODE) return;
  caches = require("./own-caches.js").openOwnCaches(dist, purpose, scripts);
}

function define(name) {
  const file = `${dist}/${name}`;
  if (scripts.has(file)) return;
  // With an encoding, Node would read it 8 KiB at a time.
  const source = readIfPresent(file)?.toString();
  if (source === undefined) require("./cannot-start.js").notBuilt(file);
  const script = new Script(source, { filename: file, cachedData: caches.read(name) });
  scripts.set(file, script);
  Object.assign(definitions, script.runInThisContext());
}

/** A definition is a chunk's function, or the name of the group that it was joined to. */
function evaluate(name) {
  if (!definitions[name]) define(name);
  const definition = definitions[name];
  if (typeof definition === "string") return load(definition).members[name]();
  const module = { exports: {} };
  definition(module, load, folder);
  return module.exports;
}

function load(name) {
  let exported = modules.get(name);
  if (exported) return exported;
  // Takes its place in the order before what it imports.
  modules.set(name, undefined);
  exported = name.startsWith("./") ? evaluate(name) : require(name);
  modules.set(name, exported);
  return exported;
}

exports.start = async (args) => {
  const command = args.some((word) => word === "--help" || word === "-h") ? "help" : args[0];
  chooseCaches(command === "run" || command === "hook" ? command : "other");
  if (command === "hook") {
    define("start-hook.js");
    return load("./hook.js").hook(args.slice(1));
  }
  define(command === "run" ? "start.js" : "start-other.js");
  await load("./main.js").main(args);
};

exports.serveBroker = () => {
  chooseCaches("broker");
  define("start-broker.js");
  // A broker ends by being killed.
  load("./broker.js").main(caches.save);
};

/** For the build: saves what V8 has compiled so far, and returns the names of the chunks that were used. */
exports.saveCodeCaches = () => {
  for (const [file, script] of scripts) writeFileSync(`${file}.cache`, script.createCachedData());
  writeFileSync(`${dist}/node.cache`, THIS_NODE);
  return [...modules.keys()].filter((name) => name.startsWith("./") && !name.startsWith("./joined-"));
};
