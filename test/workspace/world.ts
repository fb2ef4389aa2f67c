import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import type { HostContext } from "../../src/core/host-context.ts";
import type { WorkspacePolicy } from "../../src/core/policy.ts";
import { RunStore } from "../../src/run/store.ts";
import { type ApplyOptions, type ApplyResult, applyChanges } from "../../src/workspace/apply.ts";
import { beginChanges } from "../../src/workspace/begin.ts";
import { type DiffOptions, diffChanges } from "../../src/workspace/diff.ts";
import { type ChangeSummary, exportChanges } from "../../src/workspace/export.ts";
import { onDisk } from "../../src/workspace/paths.ts";
import { planWorkspace, type WorkspacePlan } from "../../src/workspace/plan.ts";
import { findProject } from "../../src/workspace/project.ts";
import { restoreChanges } from "../../src/workspace/restore.ts";
import { CopiedFiles, tick, walk } from "./stand-in.ts";

export const TEN_LINES = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n";

/** A folder and the environment in which commands run there. */
export class Place {
  constructor(
    public root: string,
    readonly env: Record<string, string>,
  ) {}

  sh(script: string, input?: Buffer): string {
    const options = { cwd: this.root, env: this.env, input, stdio: "pipe", encoding: "utf8" } as const;
    return execFileSync("sh", ["-ec", `umask 022; ${script}`], options).trimEnd();
  }

  write(files: Record<string, string | Buffer>): void {
    for (const [path, content] of Object.entries(files)) {
      fs.mkdirSync(onDisk(dirname(join(this.root, path))), { recursive: true });
      fs.writeFileSync(onDisk(this.root, path), content, { mode: 0o644 });
    }
  }

  read(path: string): string | undefined {
    const file = onDisk(this.root, path);
    return fs.existsSync(file) ? fs.readFileSync(file, "utf8") : undefined;
  }

  /** Everything but git's own folders. */
  tree(): Record<string, string> {
    const entries = walk(this.root).filter(([path]) => !/(^|\/)\.git(\/|$)/.test(path));
    return Object.fromEntries(
      entries.map(([path, stats]) => {
        const file = onDisk(this.root, path);
        if (stats.isFile()) return [path, `${(stats.mode & 0o7777).toString(8)} ${fs.readFileSync(file, "latin1")}`];
        return [path, stats.isSymbolicLink() ? `-> ${fs.readlinkSync(file)}` : "folder"];
      }),
    );
  }
}

export class Run extends Place {
  constructor(
    readonly folder: string,
    readonly plan: WorkspacePlan,
    readonly files: CopiedFiles,
    root: string,
  ) {
    super(files.inside(root), files.env);
  }

  export(): Promise<ChangeSummary> {
    return exportChanges(this.folder, this.files);
  }

  async apply(options?: ApplyOptions): Promise<ApplyResult> {
    await this.export();
    return applyChanges(this.folder, options);
  }

  async patch(options?: DiffOptions): Promise<Buffer> {
    const parts: Buffer[] = [];
    for await (const part of diffChanges(this.folder, options)) parts.push(part);
    return Buffer.concat(parts);
  }
}

/** A person's home, state folder and project, removed when the test ends. */
export class World extends Place {
  readonly base: string;

  constructor(files: Record<string, string | Buffer> = {}, { git }: { git: boolean } = { git: true }) {
    const base = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "cordon-workspace-")));
    super(`${base}/host/my project`, { PATH: process.env.PATH ?? "", HOME: `${base}/home`, GIT_CONFIG_NOSYSTEM: "1" });
    this.base = base;
    onTestFinished(() => fs.rmSync(base, { recursive: true, force: true }));
    fs.mkdirSync(this.root, { recursive: true });
    const gitconfig = "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n";
    this.write({ "../../home/.gitconfig": gitconfig, ...files });
    if (git) this.sh("git init -q --template= && git add -A && git commit -q --allow-empty -m first");
  }

  get host(): HostContext {
    return { cwd: this.root, env: this.env, home: `${this.base}/home`, user: "user", stateDir: `${this.base}/state` };
  }

  plan(patterns: Partial<WorkspacePolicy> = {}): Promise<WorkspacePlan> {
    return planWorkspace(findProject(this.host), policyOf(patterns), this.host);
  }

  async start({ from, ...patterns }: Partial<WorkspacePolicy> & { from?: Run } = {}): Promise<Run> {
    const store = new RunStore(this.host.stateDir);
    store.prepare(this.root);
    const startedAt = new Date().toISOString();
    const end = { at: startedAt, exitCode: 0, reason: "exit" } as const;
    const { id } = store.create({ project: this.root, argv: ["sh"], startedAt, supervisor: "0", end });
    const plan = await this.plan(patterns);
    beginChanges(store.folderOf(id), findProject(this.host), plan, policyOf(patterns), Date.now());
    const env = { ...this.env, HOME: `${this.base}/home-${id}` };
    new Place(env.HOME, env).write(plan.tools.homeFiles);
    const files = new CopiedFiles(`${this.base}/host`, `${this.base}/inside-${id}`, plan.stages, env);
    await tick();
    if (from) await restoreChanges(from.folder, store.folderOf(id), files);
    return new Run(store.folderOf(id), plan, files, this.root);
  }
}

function policyOf(patterns: Partial<WorkspacePolicy>): WorkspacePolicy {
  return { readOnly: false, hide: [], show: [], protect: [], ...patterns };
}
