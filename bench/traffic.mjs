// A TLS server, and clients that run directly or in a sandbox, for the benchmarks of traffic.
import { execFileSync, spawn } from "node:child_process";
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { env, median, newProject } from "./support.mjs";

const ROUNDS = 5;
export const project = newProject("traffic");
export const [program, key, cert] = ["program.mjs", "../key.pem", "server.crt"].map((name) => join(project, name));
copyFileSync(join(import.meta.dirname, "programs/http.mjs"), program);
const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=bench".split(" ");
const names = ["-addext", "subjectAltName=DNS:api.test,IP:127.0.0.1"];
execFileSync("openssl", [...request, ...names, "-keyout", key, "-out", cert], { stdio: "ignore" });

export function start(args, more = {}) {
  const options = {
    cwd: project,
    env: { ...env, ...more },
    stdio: ["pipe", "pipe", "inherit"],
  };
  const child = spawn(process.execPath, args, options);
  process.on("exit", () => child.kill());
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    child,
    async ask(line) {
      child.stdin.write(`${line}\n`);
      const { value, done } = await lines.next();
      if (done) throw new Error(`${args.join(" ")} ended early.`);
      return Number(value);
    },
    megabytes: (field) => megabytesOf(child.pid, field),
  };
}

const server = start([program, "serve", key, cert]);
export const port = await server.ask("");

export function megabytesOf(pid, field) {
  return new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`))[1] / 1024;
}

/** The median figure of each client. They take turns, after a round to warm up. */
export async function inTurns(clients, line) {
  const figures = clients.map(() => []);
  for (let round = 0; round <= ROUNDS; round++) {
    for (const [index, client] of clients.entries()) figures[index].push(await client.ask(line));
  }
  return figures.map((all) => median(all.slice(1)));
}
