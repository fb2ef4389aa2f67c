import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname } from "node:path";
import { pathFromBytes, pathToBytes } from "../../src/core/path-bytes.ts";
import { HOME_TREE, type Stage, type StagedFiles, type ToolRun, type TreeEntry } from "../../src/core/tree.ts";
import { joined, namesIn, onDisk, parentOf } from "../../src/workspace/paths.ts";

export function walk(root: string, folder: string = ""): [string, fs.Stats][] {
  return namesIn(joined(root, folder))
    .sort()
    .flatMap((name): [string, fs.Stats][] => {
      const path = joined(folder, name);
      const stats = fs.lstatSync(onDisk(root, path));
      return [[path, stats], ...(stats.isDirectory() ? walk(root, path) : [])];
    });
}

export async function* each<T>(items: Iterable<T>): AsyncGenerator<T> {
  yield* items;
}

/** Long enough for the coarse clock of file times to move on. */
export function tick(): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, 12));
}

/** A copy of the host's folder that exports what was written in it, as an overlay's upper layer would. */
export class CopiedFiles implements StagedFiles {
  toolRuns: number = 0;
  private readonly roots: Map<string, string> = new Map();
  /** By tree: each path that has been seen, with its ctime if it was there at the start. */
  private readonly lower: Map<string, Map<string, number>> = new Map();

  constructor(
    private readonly hostFolder: string,
    private readonly copy: string,
    stages: Stage[],
    readonly env: Record<string, string>,
  ) {
    execFileSync("cp", ["-a", "--no-preserve=ownership", hostFolder, copy]);
    for (const [path, stats] of walk(copy)) {
      if (!/(^|\/)(\.git|gitdir)$/.test(path) || !stats.isFile()) continue;
      fs.writeFileSync(`${copy}/${path}`, this.inside(fs.readFileSync(`${copy}/${path}`, "utf8")));
    }
    for (const { name, path, mask } of stages) {
      const root = this.inside(path);
      for (const entry of mask) {
        if (entry.kind === "hidden") fs.rmSync(onDisk(root, entry.path), { recursive: true });
        if (entry.kind === "file") fs.writeFileSync(onDisk(root, entry.path), entry.content);
      }
      this.roots.set(name, root);
      this.lower.set(name, new Map(walk(root).map(([at, stats]) => [at, stats.ctimeMs])));
    }
    this.roots.set(HOME_TREE, env.HOME ?? "");
  }

  inside(text: string): string {
    return text.replace(this.hostFolder, this.copy);
  }

  async *exportTree(name: string): AsyncGenerator<TreeEntry> {
    const root = this.roots.get(name) ?? "";
    const lower = this.lower.get(name) ?? new Map<string, number>();
    const now = new Map(walk(root));
    const upper = new Set<string>();
    for (const path of new Set([...now.keys(), ...lower.keys()])) {
      const isUnderFolder = parentOf(path) === "" || now.get(parentOf(path))?.isDirectory();
      if (!isUnderFolder || now.get(path)?.ctimeMs === lower.get(path)) continue;
      for (let at = path; at !== ""; at = parentOf(at)) upper.add(at);
    }
    for (const path of [...upper].sort()) {
      const [stats, file] = [now.get(path), onDisk(root, path)];
      const opaque = !lower.has(path) || lower.get(path) === -1;
      if (!lower.has(path)) lower.set(path, -1);
      if (!stats) yield { kind: "deleted", path };
      else if (stats.isDirectory()) yield { kind: "directory", path, mode: stats.mode, opaque };
      else if (stats.isSymbolicLink())
        yield { kind: "symlink", path, target: pathFromBytes(fs.readlinkSync(file, "buffer")) };
      else if (!stats.isFile()) yield { kind: "unsupported", path, reason: "it is not a file" };
      else yield { ...stats, kind: "file", path, mtimeMs: stats.mtimeMs, content: each([fs.readFileSync(file)]) };
    }
  }

  async importTree(name: string, entries: AsyncIterable<TreeEntry>): Promise<void> {
    for await (const entry of entries) {
      const path = joined(this.roots.get(name) ?? "", entry.path);
      const isFolder = fs.lstatSync(path, { throwIfNoEntry: false })?.isDirectory();
      if (entry.kind !== "directory" || entry.opaque || !isFolder) fs.rmSync(path, { recursive: true, force: true });
      fs.mkdirSync(entry.kind === "directory" ? path : dirname(path), { recursive: true });
      if (entry.kind === "symlink") fs.symlinkSync(pathToBytes(entry.target), path);
      if (entry.kind === "file") await fs.promises.writeFile(path, entry.content, { mode: entry.mode });
    }
  }

  runTool([program = "", ...args]: string[], options: Parameters<StagedFiles["runTool"]>[1]): ToolRun {
    this.toolRuns++;
    const own = Object.entries(options.env ?? {}).map(([name, value]) => [name, this.inside(value)]);
    const env = { ...this.env, ...Object.fromEntries(own) };
    const { stdout, status } = spawnSync(program, args, { cwd: this.inside(options.cwd), env, input: options.stdin });
    return { stdout: each(stdout ? [stdout] : []), exitCode: Promise.resolve(status ?? 127) };
  }
}
