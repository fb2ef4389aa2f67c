import { type ChildProcessWithoutNullStreams, spawn, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { expect, inject, onTestFinished, vi } from "vitest";
import { BACK_END, type BackEnd, MONITOR, shareVmCache, writeVmCommand } from "./back-ends.ts";

export interface User {
  name: string;
  uid: number;
  gid: number;
}

const self = { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };

/** Root runs a test a second time as `nobody`. Anyone else can only be themselves. */
export const USERS: User[] =
  self.uid === 0
    ? [
        { name: "root", ...self },
        // Firecracker's jailer needs root.
        ...(BACK_END === "firecracker" ? [] : [{ name: "an ordinary user", uid: 65534, gid: 65534 }]),
      ]
    : [{ name: "an ordinary user", ...self }];

/** For a claim that does not depend on who runs it: the user with the fewest rights. */
export const ONE_USER: User = USERS[USERS.length - 1];

export interface Result {
  code: number | null;
  stdout: string;
  stderr: string;
  bytes: Buffer;
}

export interface Options {
  cwd?: string;
  env?: Record<string, string | undefined>;
  input?: string | Buffer;
}

export class Live {
  stdout = "";
  stderr = "";
  done: Promise<Result>;
  child: ChildProcessWithoutNullStreams;

  constructor(child: ChildProcessWithoutNullStreams) {
    this.child = child;
    const chunks: Buffer[] = [];
    child.stdin.on("error", () => {});
    child.stdout.on("data", (chunk) => {
      chunks.push(chunk);
      this.stdout += chunk;
    });
    child.stderr.on("data", (chunk) => {
      this.stderr += chunk;
    });
    this.done = new Promise((done) =>
      child.on("close", (code) => {
        const bytes = Buffer.concat(chunks);
        done({ code, stdout: bytes.toString(), stderr: this.stderr, bytes });
      }),
    );
  }

  async sees(text: string | RegExp) {
    await eventually(() => expect(this.stdout + this.stderr).toMatch(text));
    return this;
  }

  type(text: string) {
    this.child.stdin.write(text);
  }
}

export function eventually<T>(check: () => T | Promise<T>) {
  return vi.waitFor(check, { timeout: BACK_END === "container" ? 50_000 : 240_000, interval: 100 });
}

export function quoted(word: string) {
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/** A person with a home, a project and a state folder, all gone after the test. */
export class World {
  user: User;
  root = realpathSync(mkdtempSync(join(tmpdir(), "cordon-e2e-")));
  home = join(this.root, "home");
  state = join(this.root, "state");
  project: string;
  bin = join(inject("installation"), "bin/cordon");
  env: Record<string, string | undefined>;
  backEnd: BackEnd = "container";
  private live: Live[] = [];

  constructor(user: User, files: Record<string, string | Buffer> = {}, projectName = "app") {
    this.user = user;
    this.project = join(this.home, projectName);
    const path = [...new Set([dirname(process.execPath), "/usr/bin", "/bin"])].join(":");
    this.env = { PATH: path, HOME: this.home, CORDON_HOME: this.state, LANG: "C.UTF-8", TERM: "xterm" };
    mkdirSync(this.project, { recursive: true });
    this.write({
      "../.gitconfig": "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n",
      ...files,
    });
    onTestFinished(() => this.remove());
    if (BACK_END !== "container") this.inVm();
  }

  /** From here on, each of its runs is in a VM. */
  inVm() {
    if (this.backEnd !== "container") return this;
    this.backEnd = MONITOR;
    const [command, policy] = ["cordon", "monitor.json"].map((name) => join(this.root, name));
    shareVmCache(this.state, this.user.uid);
    writeVmCommand(command, this.bin, MONITOR === "qemu" ? undefined : policy);
    this.bin = command;
    this.write({ [policy]: JSON.stringify({ vm: { monitor: MONITOR } }) });
    return this;
  }

  /** Paths are relative to the project. */
  write(files: Record<string, string | Buffer>) {
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(this.path(path)), { recursive: true });
      writeFileSync(this.path(path), content, { mode: content.toString().startsWith("#!") ? 0o755 : 0o644 });
    }
    if (this.user.uid !== self.uid) {
      const owner = `${this.user.uid}:${this.user.gid}`;
      spawnSync("find", [this.root, "-uid", "0", "-exec", "chown", "-h", owner, "{}", "+"]);
    }
  }

  path(path: string) {
    return resolve(this.project, path);
  }

  read(path: string) {
    return readFileSync(this.path(path), "utf8");
  }

  has(path: string) {
    return existsSync(this.path(path));
  }

  spawn(argv: string[], options: Options = {}) {
    const [program, ...args] = argv;
    const ids = this.user.uid === self.uid ? {} : { uid: this.user.uid, gid: this.user.gid };
    const env = { ...this.env, ...options.env };
    const live = new Live(spawn(program, args, { cwd: this.path(options.cwd ?? "."), env, detached: true, ...ids }));
    this.live.push(live);
    return live;
  }

  exec(argv: string[], options: Options = {}) {
    const live = this.spawn(argv, options);
    live.child.stdin.end(options.input);
    return live.done;
  }

  /** A script on the host, which must succeed. `$CORDON` is the command. */
  async host(script: string, options: Options = {}) {
    const result = await this.exec(["bash", "-ec", script], { ...options, env: { CORDON: this.bin, ...options.env } });
    expect(result.code, result.stderr).toBe(0);
    return result.stdout.trim();
  }

  cordon(args: string[], options: Options = {}) {
    return this.exec([this.bin, ...args], options);
  }

  /** A command that must succeed. */
  async ok(...args: string[]) {
    const result = await this.cordon(args);
    expect(result.code, result.stderr).toBe(0);
    return result;
  }

  async json(...args: string[]) {
    return JSON.parse((await this.ok(...args, "--json")).stdout);
  }

  async events(...args: string[]) {
    const { stdout } = await this.ok("log", ...args, "--json");
    return stdout.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : []));
  }

  run(script: string, flags: string[] = [], options: Options = {}) {
    return this.cordon(["run", ...flags, "--", "bash", "-c", script], options);
  }

  /** A script in a sandbox, which must succeed. */
  async inside(script: string, flags: string[] = [], options: Options = {}) {
    const result = await this.run(`set -e\n${script}`, flags, options);
    expect(result.code, result.stdout + result.stderr).toBe(0);
    return result.stdout.trim();
  }

  /** Starts a run, and waits until its script has printed `ready`. */
  start(script: string, flags: string[] = []) {
    return this.spawn([this.bin, "run", ...flags, "--", "bash", "-c", script]).sees("ready");
  }

  /** Runs shell text on a terminal of its own. */
  onTerminal(script: string) {
    return this.spawn(["script", "-qefc", script, "/dev/null"], { env: { CORDON: this.bin, SHELL: "/bin/bash" } });
  }

  /** Writes a policy outside the project, and returns the flags that name it. */
  policy(policy: Record<string, unknown>) {
    const vm = this.backEnd === "firecracker" ? { vm: { monitor: this.backEnd, ...(policy.vm as object) } } : {};
    this.write({ "../policy.json": JSON.stringify({ ...policy, ...vm }) });
    return ["--policy", join(this.home, "policy.json")];
  }

  async commitAll() {
    await this.host("git init -q . && git add -A && git commit -qm first --allow-empty");
    return this;
  }

  private async remove() {
    const running = this.live.filter(({ child }) => child.exitCode === null && child.signalCode === null);
    for (const { child } of running) child.kill("SIGKILL");
    if (existsSync(join(this.state, "live")) && readdirSync(join(this.state, "live")).length > 0) {
      // Any command takes away the cgroups of a killed run.
      const listed = await this.cordon(["ls", "--all", "--json"], { cwd: this.root });
      const live = listed.code === 0 ? JSON.parse(listed.stdout).filter((run) => run.state === "running") : [];
      for (const { id } of live) await this.cordon(["stop", id], { cwd: this.root });
    }
    spawnSync("chmod", ["-R", "u+rwX", this.root]);
    spawnSync("rm", ["-rf", this.root]);
  }
}
