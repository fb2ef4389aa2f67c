import type { StagedFiles } from "../../core/tree.ts";
import type { Repository } from "../git/repository.ts";

const MAX_OUTPUT_BYTES = 64 << 20;

/** Runs git inside the sandbox, where its configuration can do no harm. What it prints is hostile. */
export class SandboxGit {
  private readonly files: StagedFiles;
  private readonly repository: Repository;

  constructor(files: StagedFiles, repository: Repository) {
    this.files = files;
    this.repository = repository;
  }

  /** Says whether git succeeded within `maxBytes` of output. */
  async stream(args: string[], lines: string[], maxBytes: number, take: (chunk: Buffer) => void): Promise<boolean> {
    const { gitDir, workTree } = this.repository;
    const tool = this.files.runTool(["git", "-c", "core.fsmonitor=", ...args], {
      cwd: workTree,
      env: { GIT_DIR: gitDir, GIT_WORK_TREE: workTree, GIT_OPTIONAL_LOCKS: "0", GIT_NO_REPLACE_OBJECTS: "1" },
      stdin: Buffer.from(lines.map((line) => `${line}\n`).join("")),
    });
    let length = 0;
    for await (const chunk of tool.stdout) {
      length += chunk.length;
      if (length > maxBytes) break;
      take(chunk);
    }
    return (await tool.exitCode) === 0 && length <= maxBytes;
  }

  async bytes(args: string[], lines: string[] = []): Promise<Buffer | undefined> {
    const chunks: Buffer[] = [];
    const succeeded = await this.stream(args, lines, MAX_OUTPUT_BYTES, (chunk) => chunks.push(Buffer.from(chunk)));
    return succeeded ? Buffer.concat(chunks) : undefined;
  }

  async text(args: string[], lines: string[] = []): Promise<string | undefined> {
    return (await this.bytes(args, lines))?.toString().trim();
  }
}
