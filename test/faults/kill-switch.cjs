// Preloaded into the real command. It counts the steps by which the command acts on the world (a change to a file, a
// program started, a message sent), notes each in a trace, and has the command killed at a chosen one. Counting, unlike
// a clock, spreads the kills in the same way on a machine of any speed.
const childProcess = require("node:child_process");
const fs = require("node:fs");
const { Socket } = require("node:net");

/** `after`: a text that starts the count, once it is written or renamed to. `manner`: see `Kill` in killing.ts. */
const { trace, step: fatalStep, manner, after } = JSON.parse(process.env.KILL_SWITCH);
const { writeSync } = fs;
const traceFile = fs.openSync(trace, "a");
const FILE_CALLS = `appendFile chmod chown copyFile fdatasync ftruncate lchown link mkdir mkdtemp open rename rmdir
  symlink unlink utimes write writeFile writev`;
/** The program kills its parent's group, and does its work only when the next command is likely to be under way. */
const OUTLIVE = 'sleep 0.05; kill -9 -$PPID; sleep 0.7; exec "$0" "$@"';

let steps = 0;
let isCounting = after === undefined;
let isBusy = false;

function note(entry) {
  writeSync(traceFile, `${JSON.stringify(entry)}\n`);
}

function readOr(read, fallback) {
  try {
    return read();
  } catch {
    return fallback;
  }
}

function descendants(pid) {
  const children = readOr(() => fs.readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"), "").match(/\d+/g) ?? [];
  return children.flatMap((child) => [child, ...descendants(child)]);
}

/** What is held at the moment of the kill, so that the test can see it go. */
function noteHoldings() {
  for (const pid of descendants(process.pid)) {
    note({ pid: Number(pid) });
    for (const fd of readOr(() => fs.readdirSync(`/proc/${pid}/fdinfo`), [])) {
      const id = /^prog_id:\s*(\d+)/m.exec(readOr(() => fs.readFileSync(`/proc/${pid}/fdinfo/${fd}`, "utf8"), ""));
      if (id) note({ program: Number(id[1]) });
    }
  }
}

function die() {
  process.kill(-process.pid, "SIGKILL");
}

/** Returns true if the program that this step starts is to do the killing. */
function step(call, args) {
  const isMark = !isCounting && /^(write|rename)/.test(call) && String(args[1]).includes(after);
  isCounting ||= isMark;
  const subject = typeof args[0] === "string" && call !== "send" ? args[0] : undefined;
  note({ call, subject, step: isCounting ? ++steps : undefined });
  if (!isCounting || steps !== fatalStep) return false;
  noteHoldings();
  if (manner !== "before" && call === "spawnSync") return true;
  if (manner === "before") die();
  writeSync(2, "kill me\n");
  return false;
}

function watch(owner, name, call, counts = () => true) {
  const original = owner[name];
  owner[name] = function (...args) {
    if (isBusy || !counts(...args)) return original.apply(this, args);
    isBusy = true;
    const isOutlived = step(call, args);
    isBusy = false;
    if (isOutlived) return original("/bin/sh", ["-c", OUTLIVE, args[0], ...args[1]], args[2]);
    const result = original.apply(this, args);
    if (call === "spawn") note({ pid: result.pid, argv: args[1] });
    return result;
  };
}

const opensToWrite = (_, flags) => typeof flags === "string" && flags !== "r";
for (const call of FILE_CALLS.split(/\s+/)) watch(fs, `${call}Sync`, call, call === "open" ? opensToWrite : undefined);
for (const call of ["spawn", "spawnSync"]) watch(childProcess, call, call);
for (const name of ["_write", "_writev"]) watch(Socket.prototype, name, "send");
// A run's count varies a little, and a kill that is late must still happen.
if (fatalStep !== undefined) process.on("exit", die);
