import { pathFromBytes } from "../../core/path-bytes.ts";
import type { Start } from "../begin.ts";
import { HostGit } from "../git/host-git.ts";
import { below, joined } from "../paths.ts";
import type { RepositoryAtStart } from "../plan.ts";
import type { Version } from "./change-set.ts";
import type { Contents } from "./contents.ts";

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

  /** Git knows only whether a file is executable, so the rest of the mode is taken from `likelyMode`. */
  async versionOf(path: string, likelyMode: number): Promise<Version | undefined> {
    const repository = repositoryOf(this.start, path);
    if (!repository?.commit) return undefined;
    const git = new HostGit(this.start.searchPath, repository);
    const entry = this.treeOf(repository, git).get(below(joined(this.start.root, path), repository.workTree));
    const [mode, type, id] = entry?.split(" ") ?? [];
    const blob = type === "blob" && id ? git.spawn(["cat-file", "blob", id]) : undefined;
    if (blob?.status !== 0) return undefined;
    if (mode === "120000") return { kind: "symlink", target: pathFromBytes(blob.stdout) };
    const plain = likelyMode & 0o666;
    const executable = likelyMode & 0o100 ? likelyMode & 0o777 : plain | ((plain & 0o444) >> 2);
    return this.contents.add([blob.stdout], mode === "100755" ? executable : plain);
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
