// Installs what the tests need, and runs them. Arguments go to vitest.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, step } from "./steps.mjs";

/** Their files follow each other in one process, which spares each the loading of its modules. */
const SHARING =
  /^test\/(agents|audit|broker|ci|cli|core|docs|e2e|gateway|hooks|image|mcp|policy|record|rules|workspace)\//;
const STARTS_VM = /\.inVm\(|\bshareVmCache\(|\bbuildDrill\(/;

const filters = process.argv.slice(2);
const files = readdirSync(join(ROOT, "test"), { recursive: true })
  .map((name) => `test/${name}`)
  .filter((file) => file.endsWith(".test.ts"));
const says = (file, pattern) => pattern.test(readFileSync(join(ROOT, file), "utf8"));

function kindOf(file) {
  if (file.startsWith("test/online/")) return "online";
  if (says(file, STARTS_VM)) return "vm";
  // A module that an earlier file has loaded cannot be mocked.
  return SHARING.test(file) && !says(file, /\bvi\.(mock|doMock)\(/) ? "sharing" : "isolated";
}

/** One run of vitest over the chosen files. With `isHeld`, its output comes in one piece, at its end. */
async function pass(isChosen, { flags = [], env = {}, isOnline = false, isHeld = filters.length === 0 } = {}) {
  const excluded = files.filter((file) => !isChosen(file)).flatMap((file) => ["--exclude", file]);
  const lenient = filters.length > 0 ? ["--passWithNoTests"] : [];
  const vitest = [process.execPath, "node_modules/vitest/vitest.mjs", "run", ...filters, ...lenient, ...flags];
  const [program, ...args] = isOnline ? vitest : ["scripts/offline", ...vitest];
  // It slows the start of every Node, and no server that it vouches for is in reach.
  const roots = isOnline ? {} : { NODE_EXTRA_CA_CERTS: undefined };
  const stdio = isHeld ? ["ignore", "pipe", "pipe"] : "inherit";
  const child = spawn(program, [...args, ...excluded], { cwd: ROOT, env: { ...process.env, ...roots, ...env }, stdio });
  const held = [];
  for (const stream of [child.stdout, child.stderr]) stream?.on("data", (chunk) => held.push(chunk));
  const [status] = await once(child, "close");
  process.stdout.write(Buffer.concat(held));
  if (status !== 0) process.exitCode = 1;
}

const ofKind = (kind) => (file) => kindOf(file) === kind;
const ONE_AT_A_TIME = "--no-file-parallelism";

async function withVms() {
  await pass(ofKind("vm"), { flags: [ONE_AT_A_TIME] });
  if (process.env.CORDON_TEST_BACK_END) return;
  await pass((file) => says(file, /\bALSO_IN_VM\b|\bonceInVm\b/), {
    flags: ["--tagsFilter", "vm", "--no-isolate", ONE_AT_A_TIME],
    env: { CORDON_TEST_BACK_END: "qemu" },
  });
}

async function sharing() {
  await pass(ofKind("sharing"), { flags: ["--no-isolate"], isHeld: false });
}

async function isolated() {
  await pass(ofKind("isolated"), { flags: [ONE_AT_A_TIME] });
}

const online = () => pass(ofKind("online"), { isOnline: true });

step(process.execPath, ["scripts/install-for-tests.mjs"]);
// Tests wait for their servers and sandboxes much of the time, so four files at once keep two cores busy.
if (filters.length === 0 && !process.env.CORDON_TEST_BACK_END) await Promise.all([withVms(), sharing(), isolated()]);
else for (const lane of [sharing, isolated, withVms]) await lane();
// Never beside another pass, since npm pack writes in dist.
if (!process.exitCode) await online();
