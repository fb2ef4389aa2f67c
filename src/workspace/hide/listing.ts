import { type Dirent, readdirSync } from "node:fs";
import { errorCode } from "../../core/errors.ts";
import type { WorkspacePolicy } from "../../core/policy.ts";
import { joined, namesIn, onDisk, statIfPresent } from "../paths.ts";
import { covers, leadsThrough, type Pattern, parsePolicyPatterns, verdict } from "../patterns.ts";
import { isSecretByDefault, PACKAGE_FOLDERS, SECRET_FOLDERS, TOKEN_FILES } from "./defaults.ts";

/**
 * `link`: a hidden symbolic link. `tokens`: a file to show without its tokens. `git`: a `.git` file or folder.
 * `passage`: a link that a hidden path could pass through. `shown link`: any other link.
 */
export type Finding = [kind: "hidden" | "link" | "tokens" | "git" | "passage" | "shown link", path: string];

export interface Listing {
  findings: Finding[];
  /** The subfolders that need a listing too. */
  folders: string[];
}

type Entry = Pick<Dirent, "name" | "isDirectory" | "isSymbolicLink">;

/** Sorts the entries of a project's folders by what the sandbox may see of them. */
export class Lister {
  private readonly root: string;
  private readonly hide: Pattern[];
  private readonly show: Pattern[];

  constructor(root: string, policy: WorkspacePolicy) {
    this.root = root;
    this.hide = parsePolicyPatterns(policy.hide);
    this.show = parsePolicyPatterns(policy.show);
  }

  list(folder: string): Listing {
    const listing: Listing = { findings: [], folders: [] };
    const inPackages = folder.split("/").some((name) => PACKAGE_FOLDERS.has(name));
    const entries = this.entriesOf(folder);
    // A folder that cannot be listed may still let a known name be opened.
    if (!entries) return { findings: [["hidden", folder]], folders: [] };
    for (const entry of entries) {
      const { name } = entry;
      const path = joined(folder, name);
      const isLink = entry.isSymbolicLink();
      if (verdict(this.hide, path, isLink || entry.isDirectory())) {
        listing.findings.push([isLink ? "link" : "hidden", path]);
      } else if (name === ".git") {
        listing.findings.push(["git", folder]);
      } else if (entry.isDirectory()) {
        if (this.hide.length > 0 || !PACKAGE_FOLDERS.has(name)) listing.folders.push(path);
      } else if (
        !inPackages &&
        (TOKEN_FILES.has(name) || isSecretByDefault(path, name)) &&
        !covers(this.show, path, false)
      ) {
        listing.findings.push([TOKEN_FILES.has(name) ? "tokens" : isLink ? "link" : "hidden", path]);
      } else if (isLink && (SECRET_FOLDERS.has(name) || leadsThrough(this.hide, path))) {
        listing.findings.push(["passage", path]);
      } else if (isLink && !inPackages) {
        listing.findings.push(["shown link", path]);
      }
    }
    return listing;
  }

  private entriesOf(folder: string): Entry[] | undefined {
    try {
      const path = onDisk(this.root, folder);
      const entries = typeof path === "string" ? readdirSync(path, { withFileTypes: true }) : undefined;
      if (entries && !entries.some(({ name }) => name.includes("\ufffd"))) return entries;
      return namesIn(joined(this.root, folder)).map((name) => {
        const stats = statIfPresent(onDisk(this.root, joined(folder, name)));
        return { name, isDirectory: () => !!stats?.isDirectory(), isSymbolicLink: () => !!stats?.isSymbolicLink() };
      });
    } catch (error) {
      if (errorCode(error) === "ENOENT" || errorCode(error) === "ENOTDIR") return [];
      if (folder !== "" && (errorCode(error) === "EACCES" || errorCode(error) === "ENAMETOOLONG")) return undefined;
      throw error;
    }
  }
}
