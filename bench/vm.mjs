// A VM's start, cache, channel and memory. Under emulation only the ratios mean much.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { ROOT } from "../scripts/steps.mjs";
import { vmTestState } from "../scripts/test-tools.mjs";
import { report } from "./figures.mjs";
import { CORDON, env, median, newProject } from "./support.mjs";

const ROUNDS = 3;
const BYTES = 128 * 1024 * 1024;
const cwd = newProject("vm");
const cache = join(env.CORDON_HOME, "cache/vm");
const kernel = join(vmTestState(process.getuid()), "cache/vm/kernel");
if (!existsSync(kernel)) throw new Error("Benchmarks have no network. Run npm test once, to fetch the guest's kernel.");
mkdirSync(cache, { recursive: true });
cpSync(kernel, join(cache, "kernel"), { recursive: true });

function start(...argv) {
  const args = [CORDON, "run", "--quiet", "--isolation", "vm", "--", ...argv];
  const child = spawn(process.execPath, args, { cwd, env, stdio: ["pipe", "pipe", "inherit"] });
  return { child, ended: once(child, "close") };
}

async function timeToOutput() {
  const began = performance.now();
  const { child, ended } = start("echo");
  await once(child.stdout, "data");
  const elapsed = performance.now() - began;
  await ended;
  return elapsed;
}

/** MB/s, from the first byte to the last. */
function speedOf(stream) {
  let [left, began] = [BYTES, 0];
  return new Promise((resolve) =>
    stream.on("data", (chunk) => {
      began ||= performance.now();
      left -= chunk.length;
      if (left <= 0) resolve(BYTES / 1000 / (performance.now() - began));
    }),
  );
}

/** A workload writes the same chunks to its stdout, and they come out of the command's. */
async function channelSpeed() {
  const { child, ended } = start(
    "perl",
    "-e",
    `$chunk = "x" x 65536; syswrite STDOUT, $chunk for 1..${BYTES / 65_536}`,
  );
  return (await Promise.all([speedOf(child.stdout), ended]))[0];
}

async function internals() {
  const files = ["vm/plan", "vm/saved-guest", "vm/disk", "protocol/frames"];
  const { outputFiles } = await build({
    stdin: { contents: files.map((file) => `export * from "./src/sandbox/${file}.ts";`).join(""), resolveDir: ROOT },
    bundle: true,
    platform: "node",
    format: "esm",
    write: false,
    define: { "import.meta.dirname": JSON.stringify(join(ROOT, "dist/cli")) },
  });
  return import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
}

/** The guest's init writes to the device straight from memory, with no pipe, no frames and no credit. */
async function rawSpeed({ planVm, savedGuest, createBlankDisk, encodeFields, frameHeader, Frame }) {
  const host = { cwd, env, home: env.HOME, user: "bench", stateDir: env.CORDON_HOME };
  const plan = await planVm(host, "", { monitor: "qemu", emulation: "accept" }, {});
  const folder = mkdtempSync(join(env.CORDON_HOME, "raw-"));
  const launch = {
    host,
    machine: plan.machine,
    disk: join(folder, "disk"),
    jailFolder: join(folder, "jail"),
    cgroups: [],
  };
  createBlankDisk(launch.disk, 1 << 20);
  const saved = await savedGuest(host, plan);
  const vm = await plan.monitor.restore(launch, saved.folder.path);
  const fields = encodeFields([BYTES]);
  vm.channel.write(Buffer.concat([frameHeader(Frame.rawSpeed, 0, fields.length), fields]));
  return speedOf(vm.channel).finally(() => vm.stop(true));
}

function cacheStamps() {
  const files = readdirSync(cache, { recursive: true }).map((name) => [name, statSync(join(cache, name))]);
  return files.flatMap(([name, stats]) => (stats.isFile() ? [`${name} ${stats.ctimeMs}`] : []));
}

function descendants(pid) {
  const children = `${spawnSync("pgrep", ["-P", `${pid}`]).stdout}`.split("\n").filter(Boolean);
  return children.flatMap((child) => [child, ...descendants(child)]);
}

/** Of the monitor, the file service and their jails, with two VMs up: all of it, and the translated code in it. */
async function proportionalMegabytes() {
  const runs = [0, 1].map(() => start("sh", "-c", "echo; read line"));
  await Promise.all(runs.map(({ child }) => once(child.stdout, "data")));
  const mappings = runs
    .flatMap(({ child }) => descendants(child.pid))
    .flatMap((pid) => [
      ...readFileSync(`/proc/${pid}/smaps`, "utf8").matchAll(/^\w+-\w+ (\S+)[\s\S]*?^Pss:\s+(\d+)/gm),
    ]);
  for (const { child } of runs) child.stdin.end("\n");
  await Promise.all(runs.map(({ ended }) => ended));
  const total = (some) => (some.reduce((sum, [, , size]) => sum + Number(size), 0) * 1024) / 1e6 / runs.length;
  return { all: total(mappings), translated: total(mappings.filter(([, access]) => access === "rwxp")) };
}

await timeToOutput();
rmSync(join(cache, "guests"), { recursive: true });
// Under emulation a boot takes many seconds and varies little, so one is enough.
const cold = await timeToOutput();
const [restored, channel, raw] = [[], [], []];
const parts = await internals();
let rebuilt = 0;
for (let round = 0; round < ROUNDS; round++) {
  const before = cacheStamps();
  restored.push(await timeToOutput());
  rebuilt += cacheStamps().filter((stamp) => !before.includes(stamp)).length;
  channel.push(await channelSpeed());
  raw.push(await rawSpeed(parts));
}
report("A start that boots, against a restored one", cold, { against: median(restored), unit: "ms", atLeast: 4 });
report("Cached files that later runs make again", rebuilt, { atMost: 0 });
report("A command's output, against the raw device", median(channel), {
  against: median(raw),
  unit: "MB/s",
  atLeast: 0.5,
});
if (process.getuid() === 0) {
  const { all, translated } = await proportionalMegabytes();
  report("Proportional memory of an idle VM", all, { unit: "MB", atMost: 50 });
  report("The emulator's translated code in that", translated, { unit: "MB" });
} else console.log("Only root may read a jail's use of memory.");
