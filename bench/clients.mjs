// Long-lived programs that answer each line on their stdin with a figure.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { env, median } from "./support.mjs";

export function startClient([program, ...args], cwd, more = {}) {
  const child = spawn(program, args, { cwd, env: { ...env, ...more }, stdio: ["pipe", "pipe", "inherit"] });
  process.on("exit", () => child.kill());
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    pid: child.pid,
    async ask(line) {
      child.stdin.write(`${line}\n`);
      const { value, done } = await lines.next();
      if (done) throw new Error(`${args.join(" ")} ended early.`);
      return Number(value);
    },
    async finish() {
      child.stdin.end();
      await once(child, "exit");
    },
  };
}

/** The median figure of each client. They take turns, after rounds to warm up. */
export async function inTurns(clients, line, rounds = 5, warmUps = 1) {
  const figures = clients.map(() => []);
  for (let round = -warmUps; round < rounds; round++) {
    for (const [index, client] of clients.entries()) figures[index].push(await client.ask(line));
  }
  return figures.map((all) => median(all.slice(warmUps)));
}

/** A field of /proc/PID/status. */
export function mebibytesOf(pid, field) {
  return new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`))[1] / 1024;
}
