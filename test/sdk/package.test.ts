// The built package, as a project outside this one gets it.
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { listenOnLoopback } from "../servers/git-http.mjs";
import { cleanEnv } from "./targets.ts";

const MODULES = join(import.meta.dirname, "../../node_modules");

const PROGRAM = `
import { type CommandFinished, DeniedError, type Policy, Sandbox, SandboxError } from "cordon";

const policy: Policy = { rules: [{ name: "small", on: "tool", when: "action.arguments.n > 9.0", then: "deny" }] };
let kept: Sandbox;
{
  await using sandbox = await Sandbox.create({ policy });
  kept = sandbox;
  const result: CommandFinished = await sandbox.runCommand("echo", ["hello"]);
  const exitCode: number = result.exitCode;
  const double = sandbox.guard("double", ({ n }: { n: number }) => n * 2);
  const four: number = await double({ n: 2 });
  const rule = await double({ n: 10 }).catch((error) => error instanceof DeniedError && error.decision.rule);
  console.log(exitCode, (await result.stdout()).trim(), four, rule);
  for await (const event of sandbox.events()) if (event.type === "run.start") console.log(event.run === sandbox.sandboxId);
}
console.log(kept.status, await kept.runCommand("true").catch((error) => error instanceof SandboxError && error.code));

export async function slips(sandbox: Sandbox) {
  // @ts-expect-error
  await Sandbox.create({ policy: { network: { alow: [] } } });
  // @ts-expect-error
  await Sandbox.create({ region: "iad1" });
  // @ts-expect-error
  const exitCode: number = (await sandbox.runCommand({ cmd: "ls", detached: true })).exitCode;
  // @ts-expect-error
  for await (const event of sandbox.events()) if (event.type === "run.end") console.log(event.host, exitCode);
}
`;

let folder = "";
const node = (args, env = {}) =>
  promisify(execFile)(process.execPath, args, { cwd: folder, env: { ...cleanEnv(folder), ...env } }).then(
    ({ stdout }) => stdout,
    (error) => expect.unreachable(error.stdout + error.stderr),
  );
const script = (text, env) => node(["--input-type=module", "-e", `import { Sandbox } from "cordon"; ${text}`], env);

beforeAll(() => {
  folder = mkdtempSync(join(tmpdir(), "cordon-outside-"));
  mkdirSync(join(folder, "home"));
  cpSync(inject("installation"), join(folder, "node_modules/cordon"), { recursive: true });
  // Just what npm would install with it, and Node's types.
  const { dependencies } = JSON.parse(readFileSync(join(inject("installation"), "package.json"), "utf8"));
  for (const name of [...Object.keys(dependencies), "@types/node"]) {
    mkdirSync(dirname(join(folder, "node_modules", name)), { recursive: true });
    symlinkSync(join(MODULES, name), join(folder, "node_modules", name));
  }
});
afterAll(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));

test("its types compile in a strict project, and what that builds runs", { timeout: 180_000 }, async () => {
  const strictest = { strict: true, exactOptionalPropertyTypes: true, skipLibCheck: false, skipDefaultLibCheck: true };
  const compilerOptions = { ...strictest, module: "NodeNext", target: "ES2022", lib: ["ES2022", "ESNext.Disposable"] };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["main.mts"] }));
  writeFileSync(join(folder, "main.mts"), PROGRAM);
  await node([join(MODULES, "typescript/bin/tsc")]);
  expect(await node(["main.mjs"])).toBe("0 hello 4 small\ntrue\nstopped not_running\n");
});

test("a sandbox that a script forgot has been stopped in good order", async () => {
  const id = await script(`const sandbox = await Sandbox.create({ policy: { network: { publish: [3000] } } });
    await sandbox.runCommand({ cmd: "sleep", args: ["600"], detached: true });
    console.log(sandbox.sandboxId);`);
  const runs = JSON.parse(await script("console.log(JSON.stringify((await Sandbox.list()).sandboxes))"));
  expect(runs[0]).toMatchObject({ id: id.trim(), status: "stopped", end: { reason: "stopped" } });
});

test("on another system it reaches a server, loads nothing of the engine, and says why it starts no sandbox", async () => {
  const tokens = [];
  const server = await listenOnLoopback(({ headers }, response) => {
    tokens.push(headers.authorization);
    response.end("[]");
  });
  const url = `http://127.0.0.1:${server.port}`;
  const said = await script(
    `const hasEngine = () => process.moduleLoadList.includes("NativeModule child_process");
    const platform = (value) => Object.defineProperty(process, "platform", { value });
    platform("darwin");
    await Sandbox.list();
    await Sandbox.list({ url: "${url}/another" });
    delete process.env.CORDON_URL;
    console.log(await Sandbox.create().catch((error) => error.message), hasEngine());
    platform("linux");
    await Sandbox.list();
    console.log(hasEngine());`,
    { CORDON_URL: url, CORDON_TOKEN: "made-up" },
  ).finally(server.close);
  expect([said, tokens]).toEqual([
    "Sandboxes run only on Linux. Use a Linux VM, WSL2 on Windows, or a remote server. false\ntrue\n",
    ["Bearer made-up", undefined],
  ]);
});
