import type { Start } from "../begin.ts";
import { below, joined, looksLikeGitPath, nameOf, parentOf } from "../paths.ts";
import { leadsThrough, type Pattern, parseIgnoreFile, parsePolicyPatterns, verdict } from "../patterns.ts";
import { obeyedByGit, stopsOnTheWay } from "./reached.ts";

/** Names that something on the host runs or obeys without being asked to, at any depth. */
const PROTECTED_NAMES = [
  // Continuous integration
  ".circleci .buildkite .woodpecker .gitlab-ci.yml .travis.yml .drone.yml .woodpecker.yml jenkinsfile",
  "azure-pipelines.yml bitbucket-pipelines.yml",
  // Editors and shells
  ".vscode .idea .zed .devcontainer .devcontainer.json .exrc .nvim.lua .dir-locals.el .envrc mise.toml .mise.toml",
  // Git and its hook managers
  ".gitmodules .gitconfig .lfsconfig .husky .githooks .pre-commit-config.yaml lefthook.yml .lefthook.yml",
  // Agents, and Cordon itself
  ".claude .codex .cursor .gemini .mcp.json .aider.conf.yml opencode.json .opencode cordon.yaml cordon.yml cordon.json",
].flatMap((line) => line.split(" "));

const PROTECTED_FOLDERS = [".github/workflows", ".github/actions", ".gitea/workflows", ".forgejo/workflows"];
const PROTECTED_NAME_SET = new Set(PROTECTED_NAMES);

/** The paths that `apply` writes only when they are named. Case is ignored, as some file systems ignore it. */
export class Protection {
  private readonly patterns: Pattern[];
  /** What the host reaches through its own links and git settings. */
  private readonly reached: Set<string> = new Set();
  /** Verdicts so far, since a package tree has thousands of files in the same few folders. */
  private readonly folders: Map<string, boolean> = new Map();

  constructor(start: Start) {
    this.patterns = [
      ...parsePolicyPatterns(start.protect.map((pattern) => pattern.toLowerCase())),
      ...parseIgnoreFile(PROTECTED_FOLDERS.join("\n")),
    ];
    const { root, base } = start;
    // No host obeys a workspace of the sandbox's own.
    if (base) return;
    const named = [...PROTECTED_NAMES, ...PROTECTED_FOLDERS].map((name) => joined(root, name));
    for (const path of [...named, ...obeyedByGit(start)]) this.reach(path, root);
    // A folder that a protected link leads to can hold more links.
    const links = new Set(start.links);
    for (let count = -1; count !== links.size; ) {
      count = links.size;
      for (const link of links)
        if (this.has(link, "symlink") && links.delete(link)) this.reach(joined(root, link), root);
    }
  }

  /** A link counts where a protected path would pass through it. */
  has(path: string, kind: "file" | "directory" | "symlink"): boolean {
    const folded = path.toLowerCase();
    // With this file a folder can become a repository, whichever commit or run brings the other parts.
    if (kind !== "directory" && nameOf(path) === "HEAD") return true;
    if (this.hasFolder(parentOf(folded)) || this.hasItself(folded, kind !== "file")) return true;
    if (kind !== "symlink") return false;
    return leadsThrough(this.patterns, folded) || [...this.reached].some((target) => target.startsWith(`${folded}/`));
  }

  /** Whether a folder is protected with all that it could hold, so that naming it is a deliberate yes. */
  hasWhole(folder: string): boolean {
    return folder !== "" && this.has(joined(folder, "\0"), "file");
  }

  private hasFolder(folded: string): boolean {
    let isProtected = this.folders.get(folded);
    if (isProtected === undefined) {
      isProtected = folded !== "" && (this.hasFolder(parentOf(folded)) || this.hasItself(folded, true));
      this.folders.set(folded, isProtected);
    }
    return isProtected;
  }

  private hasItself(folded: string, isFolder: boolean): boolean {
    const name = nameOf(folded);
    if (PROTECTED_NAME_SET.has(name) || name.endsWith(".code-workspace") || this.reached.has(folded)) return true;
    return folded !== "" && verdict(this.patterns, folded, isFolder) === true;
  }

  private reach(path: string, root: string): void {
    for (const stop of [path, ...stopsOnTheWay(path)]) {
      const relative = stop.startsWith(`${root}/`) ? below(stop, root) : undefined;
      if (relative && !looksLikeGitPath(relative)) this.reached.add(relative.toLowerCase());
    }
    this.folders.clear();
  }
}

/** Git takes any folder with a HEAD and these for a repository, and would obey its configuration. */
export function completesGitFolder(path: string, exists: (path: string) => boolean): boolean {
  if (!/(^|\/)(HEAD|config|commondir)$/.test(path)) return false;
  const has = (name: string): boolean => exists(joined(parentOf(path), name));
  return has("HEAD") && (has("commondir") || has("config") || has("objects"));
}
