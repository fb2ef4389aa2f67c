// The supervisor's resident memory: idle, and at its peak while output streams through it.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { report } from "./figures.mjs";
import { CORDON, env, newProject } from "./support.mjs";

const cwd = newProject("memory");

/** Starts Node, waits for that much output, and reads a figure of /proc/PID/status in MB. */
async function megabytes(field, args, outputSize) {
  const child = spawn(process.execPath, args, { cwd, env, stdio: ["pipe", "pipe", "inherit"] });
  let received = 0;
  await new Promise((done) =>
    child.stdout.on("data", (chunk) => {
      received += chunk.length;
      if (received >= outputSize) done();
    }),
  );
  await sleep(500);
  const [, kilobytes] = readFileSync(`/proc/${child.pid}/status`, "utf8").match(new RegExp(`${field}:\\s+(\\d+)`));
  child.stdin.end();
  await new Promise((done) => child.on("exit", done));
  return kilobytes / 1024;
}

const writing = (size) => [CORDON, "run", "--quiet", "--", "sh", "-c", `head -c ${size} /dev/zero; cat`];
const idleNode = await megabytes("VmRSS", ["-e", "fs.writeSync(1, '.'); fs.readSync(0, Buffer.alloc(1))"], 1);
const idle = await megabytes("VmRSS", writing(1), 1);
report("An idle supervisor's memory, against an idle Node's", idle, { against: idleNode, unit: "MB", atMost: 1.5 });
const peak = await megabytes("VmHWM", writing(1e9), 1e9);
report("Its peak under 1 GB of output, against idle", peak, { against: idle, unit: "MB", atMost: 1.25 });
