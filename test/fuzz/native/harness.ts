import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { ByteReader } from "../../../src/sandbox/image/byte-reader.ts";
import { joined, scratch } from "../targets/support.ts";
import { buildHarness, takeReports } from "./sanitized.ts";

const DIED = 125 << 8;

let program: string;

export function harnessProgram() {
  program ??= buildHarness(scratch);
  return program;
}

function start(target: string) {
  const child = spawn(harnessProgram(), [target, mkdtempSync(join(scratch, "root-"))], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const ended = once(child, "exit");
  onTestFinished(async () => {
    child.stdin.end();
    await ended;
  });
  return { child, answers: new ByteReader(child.stdout) };
}

/** Returns a function that gives the output of one of harness/main.c's targets, or undefined if it refused the input. */
export function inHarness(target: string) {
  let running: ReturnType<typeof start>;
  return async (input: Buffer) => {
    running ??= start(target);
    running.child.stdin.write(joined(Buffer.from(Uint32Array.of(input.length).buffer), input));
    const head = await running.answers.read(8);
    const [status, output] = [head.readUInt32LE(0), await running.answers.read(head.readUInt32LE(4))];
    // A report ends its process with the exit code 1.
    if (status !== 0 && status !== DIED) assert.fail(`${takeReports(program)}It ended with the wait status ${status}.`);
    return status === 0 ? output : undefined;
  };
}
