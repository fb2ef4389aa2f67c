// Capabilities against a direct connection, through the real command. It needs only loopback.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startGitHttp } from "../test/servers/git-http.mjs";
import { CORDON, report, timeInTurns } from "./support.mjs";
import { cert, inTurns, key, megabytesOf, port, program, project, start } from "./traffic.mjs";

const password = randomBytes(20).toString("hex");
writeFileSync(join(project, "../password"), password);

function runWith(capability) {
  const file = join(project, `../${capability.kind}.json`);
  const capabilities = { bench: { ...capability, credential: { file: "password" } } };
  writeFileSync(file, JSON.stringify({ network: { hosts: { "api.test": "127.0.0.1" }, ca: cert }, capabilities }));
  return [CORDON, "run", "--quiet", "--policy", file, "--"];
}

async function finish({ child }) {
  child.stdin.end();
  await once(child, "exit");
}

const withHttp = runWith({ kind: "http", url: `https://api.test:${port}` });
const asking = [
  start([program, "work", `https://127.0.0.1:${port}`], { NODE_EXTRA_CA_CERTS: cert }),
  start([...withHttp, "node", program, "work", `https://api.test:${port}`]),
];
const [directWait, wait] = (await inTurns(asking, "requests 1000")).map((milliseconds) => 1000 * milliseconds);
report("a kept-alive request, brokered / direct", wait, directWait, "µs", 1 + 2000 / directWait);
await Promise.all(asking.map(finish));

const git = await startGitHttp({ tls: { key: readFileSync(key), cert: readFileSync(cert) }, password });
const files = Array.from({ length: 200 }, (_, index) => [`M 644 inline ${index}\ndata 1000000\n`, randomBytes(1e6)]);
const commit = "commit refs/heads/large\ncommitter Test User <user@example.com> 1700000000 +0000\ndata 6\nLarge\n";
git.git(
  "acme/app",
  ["fast-import", "--quiet"],
  Buffer.concat([commit, ...files.flat()].map((part) => Buffer.from(part))),
);
const url = `https://api.test:${git.port}/acme/app.git`;
const cloning = [
  start([program, "work", url.replace("api.test", `user:${password}@127.0.0.1`)], { GIT_SSL_CAINFO: cert }),
  start([...runWith({ kind: "git", url, can: ["fetch"] }), "node", program, "work", url]),
];
await cloning[1].ask("clone");
const broker = Number(execFileSync("pgrep", ["-P", String(cloning[1].child.pid), "-f", "broker.js"]));
const peak = megabytesOf(broker, "VmHWM");
const [directTime, time] = await inTurns(cloning, "clone");
report("a 200 MB clone, brokered / direct", time, directTime, "ms", 2);
report("the broker's peak memory: after 7 clones / after 1", megabytesOf(broker, "VmHWM"), peak, "MiB", 1.25);
await Promise.all(cloning.map(finish));
await git.stop();

const commands = [[CORDON, "run", "--quiet", "--"], withHttp].map((run) => ({ args: [...run, "true"], cwd: project }));
const [plain, brokered] = timeInTurns(commands, 15);
report("start, with / without a capability", brokered, plain, "ms");
process.exit(0);
