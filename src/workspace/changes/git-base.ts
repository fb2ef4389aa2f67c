import { pathFromBytes } from "../../core/path-bytes.ts";
import type { Start } from "../begin.ts";
import { HostGit } from "../git/host-git.ts";
import { below, joined } from "../paths.ts";
import type { RepositoryAtStart } from "../plan.ts";
import type { FileVersion, Version } from "./change-set.ts";
import type { Contents } from "./contents.ts";

const SAMPLE_BYTES = 64 << 10;
const MAX_TEXT_BYTES = 64 << 20;

/** The innermost repository that holds a path of the project. */
export function repositoryOf({ root, repositories }: Start, path: string): RepositoryAtStart | undefined {
  const holders = repositories.filter(({ workTree }) => joined(root, path).startsWith(`${workTree}/`));
  return holders.sort((a, b) => b.workTree.length - a.workTree.length)[0];
}

/** The project's files in the commits that were checked out when the run began. */
export class GitBase {
  private readonly start: Start;
  private readonly contents: Contents;
  private readonly trees: Map<RepositoryAtStart, Map<string, string>> = new Map();

  constructor(start: Start, contents: Contents) {
    this.start = start;
    this.contents = contents;
  }

  /** Git stores neither the whole mode nor a checkout's line ends, so those are taken from the file's `later` versions. */
  versionOf(path: string, later: (Version | undefined)[]): Version | undefined {
    const repository = repositoryOf(this.start, path);
    if (!repository?.commit) return undefined;
    const git = new HostGit(this.start.searchPath, repository);
    const entry = this.treeOf(repository, git).get(below(joined(this.start.root, path), repository.workTree));
    const [mode, type, id] = entry?.split(" ") ?? [];
    const blob = type === "blob" && id ? git.spawn(["cat-file", "blob", id]) : undefined;
    if (blob?.status !== 0) return undefined;
    if (mode === "120000") return { kind: "symlink", target: pathFromBytes(blob.stdout) };
    const files = later.filter((version) => version?.kind === "file");
    const likelyMode = files[0]?.mode ?? 0o644;
    const plain = likelyMode & 0o666;
    const executable = likelyMode & 0o100 ? likelyMode & 0o777 : plain | ((plain & 0o444) >> 2);
    // Asking git would run its filters, and would miss a setting of the person's own or a checkout older than it.
    const isConverted = files.length > 0 && files.every((file) => this.endsLinesWithCrlf(file));
    return this.contents.add(
      [isConverted ? withCrlf(blob.stdout) : blob.stdout],
      mode === "100755" ? executable : plain,
    );
  }

  private endsLinesWithCrlf({ offset, size }: FileVersion): boolean {
    const lines = this.contents
      .read({ offset, size: Math.min(size, SAMPLE_BYTES) })
      .toString("latin1")
      .split("\n")
      .slice(0, -1);
    return lines.length > 0 && lines.filter((line) => line.endsWith("\r")).length * 2 >= lines.length;
  }

  private treeOf(repository: RepositoryAtStart, git: HostGit): Map<string, string> {
    const known = this.trees.get(repository);
    if (known) return known;
    const tree = new Map<string, string>();
    this.trees.set(repository, tree);
    for (const line of git.fieldsIfAny(["ls-tree", "-r", "-z", repository.commit ?? ""])) {
      const tab = line.indexOf("\t");
      tree.set(line.slice(tab + 1), line.slice(0, tab));
    }
    return tree;
  }
}

/** A blob that is binary, or was committed with carriage returns, stays as it is. */
function withCrlf(blob: Buffer): Buffer {
  if (blob.length > MAX_TEXT_BYTES || blob.includes(0) || blob.includes("\r\n")) return blob;
  return Buffer.from(blob.toString("latin1").replaceAll("\n", "\r\n"), "latin1");
}
