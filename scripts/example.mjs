// A short real run, in a temporary project with a made-up secret.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT, step } from "./steps.mjs";

const SCRIPT = `import { existsSync, writeFileSync } from "node:fs";
writeFileSync("greeting.txt", "Hello from the sandbox\\n");
console.log("Can I see .env?", existsSync(".env"));
console.log("Can I reach collector.test?", (await fetch("http://collector.test/")).ok);
`;

export function showExample() {
  const scratch = mkdtempSync(join(tmpdir(), "cordon-example-"));
  process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));
  const cwd = join(scratch, "project");
  mkdirSync(cwd);
  writeFileSync(join(cwd, "untrusted.mjs"), SCRIPT);
  writeFileSync(join(cwd, "greeting.txt"), "Hello from the host\n");
  writeFileSync(join(cwd, ".env"), "API_KEY=made-up\n");
  const env = { ...process.env, CORDON_HOME: join(scratch, "state") };
  const commands = [
    "cordon run -- node untrusted.mjs",
    "cat greeting.txt",
    "cordon why",
    "cordon diff",
    "cordon apply",
    "cat greeting.txt",
  ];
  for (const command of commands) {
    console.log(`\n$ ${command}`);
    const [program, ...args] = command.split(" ");
    step(program === "cordon" ? join(ROOT, "bin/cordon") : program, args, { cwd, env, stdio: ["ignore", 1, 1] });
  }
}
