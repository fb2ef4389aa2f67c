// V8's code caches for a Node other than the build's. A package ships none, and its folder may be read-only, so they go
// in the user's state folder. V8 runs a cache unchecked, so only a whole file that this user wrote is used.
const fs = require("node:fs");
const { basename } = require("node:path");

const KEPT_FOLDERS = 8;
const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK } = fs.constants;

/** As src/run/host-context.ts has it, but never a relative path, which a cloned project could fill. */
function stateFolder({ CORDON_HOME, XDG_STATE_HOME, HOME }) {
  const folder = CORDON_HOME || `${XDG_STATE_HOME?.startsWith("/") ? XDG_STATE_HOME : `${HOME}/.local/state`}/cordon`;
  return folder.startsWith("/") ? folder : undefined;
}

function isPrivate(stats) {
  return stats !== undefined && stats.uid === process.geteuid() && (stats.mode & 0o077) === 0;
}

function read(path) {
  let file;
  try {
    file = fs.openSync(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    return isPrivate(fs.fstatSync(file)) ? fs.readFileSync(file) : undefined;
  } catch {
    return undefined;
  } finally {
    if (file !== undefined) fs.closeSync(file);
  }
}

function write(path, content) {
  const draft = `${path}.${process.pid}.draft`;
  try {
    fs.writeFileSync(draft, content, { mode: 0o600, flag: "wx", flush: true });
    fs.renameSync(draft, path);
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

function removeOldest(parent) {
  const folders = fs.readdirSync(parent).map((name) => `${parent}/${name}`);
  folders.sort((a, b) => fs.statSync(b).mtimeMs - fs.statSync(a).mtimeMs);
  for (const folder of folders.slice(KEPT_FOLDERS)) fs.rmSync(folder, { recursive: true, force: true });
}

/**
 * `read` gives a chunk's cache. On `save`, or when the command has succeeded, each of `scripts` that had none
 * gets one. A cache holds what one command compiled, so each `purpose` has its own.
 */
exports.openOwnCaches = (dist, purpose, scripts) => {
  const state = process.platform === "linux" && stateFolder(process.env);
  // V8 compares only the length of a source. Any new build or install changes this.
  const build = state && fs.statSync(`${dist}/start.js`, { throwIfNoEntry: false });
  if (!build) return { read() {}, save() {} };
  const parent = `${state}/cache/code`;
  const folder = `${parent}/${process.version}-${process.arch}-${build.ino}-${build.ctimeMs}`;
  const cacheFile = (chunk) => `${folder}/${purpose}-${basename(chunk)}`;

  const save = () => {
    const uncached = [...scripts].filter(([, script]) => script.cachedDataRejected !== false);
    if (uncached.length === 0) return;
    try {
      if (!isPrivate(fs.statSync(state, { throwIfNoEntry: false }))) return;
      if (fs.mkdirSync(folder, { recursive: true, mode: 0o700 })) removeOldest(parent);
      for (const [file, script] of uncached) {
        write(cacheFile(file), script.createCachedData());
      }
    } catch {
      // The next start is only slower.
    }
  };
  process.once("exit", (status) => status === 0 && save());
  return { read: (name) => read(cacheFile(name)), save };
};
