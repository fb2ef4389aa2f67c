// One rehearsal of scripts/bundle.mjs: `FOLDER COMMAND_LINES` runs those, and `FOLDER` alone is their broker.
// Each saves its code caches, and lists in FOLDER the chunks that it used.
const childProcess = require("node:child_process");
const { writeFileSync } = require("node:fs");
const { saveCodeCaches, serveBroker, start } = require("../bin/load.js");

const [lists, commandLines] = process.argv.slice(2);
const save = (name) => writeFileSync(`${lists}/${name}`, JSON.stringify(saveCodeCaches()));

async function runCommands() {
  const { spawn } = childProcess;
  // Spared its kill, the broker exits when its socket closes.
  childProcess.spawn = (program, args, options) =>
    args[0]?.endsWith("/bin/broker.js")
      ? Object.assign(spawn(program, [__filename, lists], options), { kill: () => true })
      : spawn(program, args, options);
  for (const args of JSON.parse(commandLines)) await start(args);
}

// The command saves last, at the end of its event loop, so two processes never write one cache at once.
process.on("exit", () => save(commandLines ? "command" : "broker"));
if (commandLines) runCommands();
else serveBroker();
