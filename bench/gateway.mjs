// The gateway against a direct connection, through the real command. It needs only loopback.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { CORDON, report, timeInTurns } from "./support.mjs";
import { cert, inTurns, port, program, project, start } from "./traffic.mjs";

function runUnder(name, limits, more = {}) {
  const file = join(project, `../${name}.json`);
  const network = { allow: [{ host: "api.test", port, ...limits }], hosts: { "api.test": "127.0.0.1" }, ca: cert };
  writeFileSync(file, JSON.stringify({ network, ...more }));
  return [CORDON, "run", "--quiet", "--policy", file, "--"];
}

const runs = {
  "passed through": runUnder("passed", {}, { env: { NODE_EXTRA_CA_CERTS: cert } }),
  opened: runUnder("opened", { methods: ["GET"], paths: ["/*"] }),
};
const direct = start([program, "work", `https://127.0.0.1:${port}`], { NODE_EXTRA_CA_CERTS: cert });
const inside = Object.values(runs).map((run) => start([...run, "node", program, "work", `https://api.test:${port}`]));
const labels = Object.keys(runs);

for (const [version, task] of Object.entries({ "HTTP/1.1": "download", "HTTP/2": "downloadOverHttp2" })) {
  const [directTime, ...times] = await inTurns([direct, ...inside], `${task} 256`);
  for (const [index, share] of [0.5, 0.35].entries()) {
    report(`256 MiB over ${version}, ${labels[index]} / direct`, times[index], directTime, "ms", 1 / share);
  }
}
const [directWait, ...waits] = (await inTurns([direct, ...inside], "requests 1000")).map(
  (milliseconds) => 1000 * milliseconds,
);
for (const [index, label] of labels.entries()) {
  report(`a kept-alive request, ${label} / direct`, waits[index], directWait, "µs", 1 + 1000 / directWait);
}
for (const [index, client] of inside.entries()) {
  const peak = client.megabytes("VmHWM");
  await client.ask("download 2048");
  report(`peak memory, ${labels[index]}: after / before 2 GiB`, client.megabytes("VmHWM"), peak, "MiB", 1.25);
  const before = client.megabytes("VmRSS");
  await client.ask("hold 1000");
  report(`memory, ${labels[index]}: 1,000 connections / 1`, client.megabytes("VmRSS"), before, "MiB");
  client.child.stdin.end();
  await once(client.child, "exit");
}

// Not the passed-through policy: its `ca` also makes the run set up trust.
const commands = [[CORDON, "run", "--quiet", "--allow", "api.test", "--"], runs.opened].map((run) => ({
  args: [...run, "true"],
  cwd: project,
}));
const [closed, opened] = timeInTurns(commands, 15);
report("start, with / without a certificate authority", opened, closed, "ms");
process.exit(0);
