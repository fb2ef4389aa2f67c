// HTTP and git capabilities against a direct connection, through the real command.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startGitHttp } from "../test/servers/git-http.mjs";
import { inTurns, mebibytesOf, startClient } from "./clients.mjs";
import { report } from "./figures.mjs";
import { scratch, underCordon } from "./support.mjs";
import { cert, clientOf, key, port, project } from "./traffic.mjs";

const CLONE_ROUNDS = 2;
const password = randomBytes(20).toString("hex");
writeFileSync(join(scratch, "password"), password);

function holding(capability) {
  const capabilities = { bench: { ...capability, credential: { file: "password" } } };
  const network = { hosts: { "api.test": "127.0.0.1" }, ca: cert };
  return startClient(underCordon({ network, capabilities }, clientOf(capability.url)), project);
}

const asking = [
  startClient(clientOf(`https://127.0.0.1:${port}`), project, { NODE_EXTRA_CA_CERTS: cert }),
  holding({ kind: "http", url: `https://api.test:${port}` }),
];
const [directWait, wait] = await inTurns(asking, "latency 500");
report("Time added to a kept-alive request", wait - directWait, { unit: "ms", atMost: 2 });
await Promise.all(asking.map((client) => client.finish()));

const git = await startGitHttp({ tls: { key: readFileSync(key), cert: readFileSync(cert) }, password });
const files = Array.from({ length: 200 }, (_, index) => [`M 644 inline ${index}\ndata 1000000\n`, randomBytes(1e6)]);
const commit = "commit refs/heads/large\ncommitter Test User <user@example.com> 1700000000 +0000\ndata 6\nLarge\n";
// Random bytes do not shrink, so trying would only take time.
git.git(
  "acme/app",
  ["-c", "core.compression=0", "fast-import", "--quiet", "--big-file-threshold=1"],
  Buffer.concat([commit, ...files.flat()].map((part) => Buffer.from(part))),
);
const url = `https://api.test:${git.port}/acme/app.git`;
const cloning = [
  startClient(clientOf(url.replace("api.test", `user:${password}@127.0.0.1`)), project, { GIT_SSL_CAINFO: cert }),
  holding({ kind: "git", url, can: ["fetch"] }),
];
await Promise.all(cloning.map((client) => client.ask("clone")));
const broker = Number(execFileSync("pgrep", ["-P", String(cloning[1].pid), "-f", "broker.js"]));
const peak = mebibytesOf(broker, "VmHWM");
const speeds = (await inTurns(cloning, "clone", CLONE_ROUNDS, 0)).map((milliseconds) => 200_000 / milliseconds);
report("A clone of 200 MB, against direct", speeds[1], { against: speeds[0], unit: "MB/s", atLeast: 0.5 });
report("The broker's peak memory after three clones, against one", mebibytesOf(broker, "VmHWM"), {
  against: peak,
  unit: "MiB",
  atMost: 1.25,
});
await Promise.all(cloning.map((client) => client.finish()));
await git.stop();
process.exit(0);
