// Installs what the tests need, and runs them. Arguments go to vitest.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, step } from "./steps.mjs";

/** Their files take about as long to load as to run, so they follow each other in one process. */
const QUICK = /^test\/(agents|audit|broker|cli|core|gateway|hooks|image|mcp|policy|record|rules|workspace)\//;

const filters = process.argv.slice(2);
const files = readdirSync(join(ROOT, "test"), { recursive: true })
  .map((name) => `test/${name}`)
  .filter((file) => file.endsWith(".test.ts"));
const says = (file, pattern) => pattern.test(readFileSync(join(ROOT, file), "utf8"));

const isOnline = (file) => file.startsWith("test/online/");
// A module that an earlier file has loaded cannot be mocked.
const isQuick = (file) => QUICK.test(file) && !says(file, /\bvi\.(mock|doMock)\(/);
const isOther = (file) => !isOnline(file) && !isQuick(file);
const mayRunInVm = (file) => file.startsWith("test/e2e/") && says(file, /back-ends\.ts|\btags\b/);

/** One run of vitest over the chosen files. With `isHeld`, its output comes in one piece, at its end. */
async function pass(isChosen, { flags = [], env = {}, isHeld = false } = {}) {
  const excluded = files.filter((file) => !isChosen(file)).flatMap((file) => ["--exclude", file]);
  const lenient = filters.length > 0 ? ["--passWithNoTests"] : [];
  const vitest = [process.execPath, "node_modules/vitest/vitest.mjs", "run", ...filters, ...lenient, ...flags];
  const [program, ...args] = isChosen === isOnline ? vitest : ["scripts/offline", ...vitest];
  const stdio = isHeld ? ["ignore", "pipe", "pipe"] : "inherit";
  const child = spawn(program, [...args, ...excluded], { cwd: ROOT, env: { ...process.env, ...env }, stdio });
  const held = [];
  for (const stream of [child.stdout, child.stderr]) stream?.on("data", (chunk) => held.push(chunk));
  const [status] = await once(child, "close");
  process.stdout.write(Buffer.concat(held));
  if (status !== 0) process.exitCode = 1;
}

const quick = (isHeld) => pass(isQuick, { flags: ["--no-file-parallelism", "--no-isolate"], isHeld });

step(process.execPath, ["scripts/install-for-tests.mjs"]);
// The others wait for their servers and sandboxes much of the time, and the quick ones fill those gaps.
if (filters.length === 0) await Promise.all([pass(isOther), quick(true)]);
else await pass(isOther).then(() => quick(false));
if (!process.env.CORDON_TEST_BACK_END && !process.exitCode)
  await pass(mayRunInVm, { flags: ["--tagsFilter", "vm"], env: { CORDON_TEST_BACK_END: "qemu" } });
// Never beside another pass, since npm pack writes in dist.
if (!process.exitCode) await pass(isOnline);
