import { spawn } from "node:child_process";
import { CordonError, errorCode } from "../core/errors.ts";

const LONGEST_MS = 60_000;
export const LARGEST_SECRET = 1024 * 1024;

/** Runs a credential's program. Neither its arguments nor its output reach an error: either can hold a secret. */
export function runHostCommand(argv: string[], cwd: string, env: NodeJS.ProcessEnv): Promise<string> {
  const [program = "", ...args] = argv;
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { cwd, env, stdio: ["ignore", "pipe", "ignore"] });
    const chunks: Buffer[] = [];
    let size = 0;
    const fail = (problem: string, remedy: string = "Run it to see why."): void => {
      clearTimeout(deadline);
      child.kill("SIGKILL");
      child.stdout.destroy();
      reject(new CordonError(`The credential's command, ${program}, ${problem}.`, { remedy }));
    };
    const deadline = setTimeout(() => fail(`took longer than ${LONGEST_MS / 1000} seconds`), LONGEST_MS);
    child.on("error", (error) => {
      if (errorCode(error) === "ENOENT") fail("was not found", "Install it, or give its whole path.");
      else fail(`gave ${errorCode(error)}`);
    });
    child.stdout.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size > LARGEST_SECRET) fail("printed more than 1 MiB");
      else chunks.push(chunk);
    });
    child.on("close", (status, signal) => {
      if (status !== 0) return fail(signal ? `was ended by ${signal}` : `failed with status ${status}`);
      clearTimeout(deadline);
      resolve(Buffer.concat(chunks).toString());
    });
  });
}
