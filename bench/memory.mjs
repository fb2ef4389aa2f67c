// The supervisor's resident memory: idle, and at its peak while output streams through it.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { CORDON, env, newProject, report } from "./support.mjs";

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
report("idle supervisor / idle Node", idle, idleNode, "MB", 1.5);
report("peak under 1 GB of output / idle supervisor", await megabytes("VmHWM", writing(1e9), 1e9), idle, "MB", 1.25);
