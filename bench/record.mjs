// The record under a flood: how fast it is written, and the time and memory that reading it takes.
import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { buildSync } from "esbuild";
import { report } from "./figures.mjs";
import { CORDON, env, newProject } from "./support.mjs";

const EVENTS = 1_000_000;
const project = newProject("record");
const repository = dirname(import.meta.dirname);

// The events come in groups, as a sensor hands them over.
const contents = `
  import { currentHost } from "./src/run/host-context.ts";
  import { RunStore } from "./src/run/store.ts";
  import { openRecord } from "./src/record/writer.ts";
  const [host, count] = [currentHost(), Number(process.argv[2])];
  const store = new RunStore(host.stateDir);
  store.prepare(host.cwd);
  const run = store.create({ project: host.cwd, argv: ["make"], startedAt: new Date().toISOString(), supervisor: "" });
  const writer = openRecord(store.folderOf(run.id), host);
  const effect = (n) => {
    const seen = { sensor: "ebpf", pid: 2 + Math.floor(n / 100), at: Date.now() };
    if (n % 100 === 0) return { type: "process.exec", ...seen, ppid: 1, file: "/usr/bin/cc", argv: ["cc", n + ".c"], cwd: host.cwd, outcome: "ok" };
    if (n % 100 === 99) return { type: "process.exit", ...seen, exitCode: 0 };
    return { type: "file.read", ...seen, path: host.cwd + "/include/module-" + n + ".h", outcome: "ok" };
  };
  const policy = { profile: "coding" };
  await writer.emit({ type: "run.start", run: run.id, argv: run.argv, project: host.cwd, policy, enforced: { isolation: "container" } });
  const start = performance.now();
  for (let n = 0; n < count; ) await Promise.all(Array.from({ length: 200 }, () => writer.emit(effect(n++))));
  const ms = performance.now() - start;
  const end = { exitCode: 0, reason: "exit" };
  await writer.emit({ type: "run.end", ...end });
  await writer.close();
  store.save({ ...run, end: { at: new Date().toISOString(), ...end } });
  console.log(JSON.stringify({ id: run.id, ms }));`;
const flood = join(project, "flood.mjs");
const stdin = { contents, resolveDir: repository, loader: "ts" };
buildSync({ stdin, bundle: true, platform: "node", format: "esm", outfile: flood, logLevel: "error" });

const PRINT_USAGE = `data:text/javascript,import{writeSync}from"node:fs";
  process.on("exit",()=>writeSync(3,JSON.stringify(process.resourceUsage())))`;

function measure(...args) {
  const start = performance.now();
  const options = { cwd: project, env, encoding: "utf8", stdio: ["ignore", "pipe", "pipe", "pipe"] };
  const { status, stdout, stderr, output } = spawnSync(process.execPath, ["--import", PRINT_USAGE, ...args], options);
  if (status !== 0) throw new Error(`${args.join(" ")} failed: ${stdout}${stderr}`);
  const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(output[3]);
  return { stdout, ms: performance.now() - start, cpuMs: (userCPUTime + systemCPUTime) / 1000, mb: maxRSS / 1000 };
}

const [small, large] = [EVENTS / 10, EVENTS].map((count) => {
  const written = measure(flood, String(count));
  const { id, ms } = JSON.parse(written.stdout);
  const verify = measure(CORDON, "verify", id);
  const exported = measure(CORDON, "export", id, "--output", "/dev/null");
  rmSync(join(env.CORDON_HOME, "runs", id), { recursive: true });
  return { write: { ...written, ms }, verify, export: exported };
});

report("Events written", (1000 * EVENTS) / large.write.ms, { unit: "a second", atLeast: 100_000 });
for (const name of ["verify", "export"]) {
  report(`Peak memory of \`${name}\` on a million events`, large[name].mb, { unit: "MB", atMost: 300 });
  report(`CPU time of \`${name}\` for each, against that on 100,000`, (1000 * large[name].cpuMs) / EVENTS, {
    against: (1000 * small[name].cpuMs) / (EVENTS / 10),
    unit: "µs",
    atMost: 1.2,
  });
}
