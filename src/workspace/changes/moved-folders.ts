import { FOLDERS_FILE, type Start } from "../begin.ts";
import { readLinkedCache } from "../cache.ts";
import { PACKAGE_FOLDERS } from "../hide/defaults.ts";
import type { Scan } from "../hide/scan.ts";
import { parentOf } from "../paths.ts";
import { changesPath } from "../stored.ts";
import type { PutOff } from "./change-set.ts";
import type { HostTree } from "./host-tree.ts";

/** Knows the host's folders that came to their place during the run. The files in them keep their old times. */
export class MovedFolders {
  private readonly runFolder: string;
  private readonly start: Start;
  private readonly host: HostTree;
  private readonly putOff: PutOff[];
  private inodes: Map<string, number | undefined> | undefined;

  constructor(runFolder: string, start: Start, host: HostTree, putOff: PutOff[]) {
    this.runFolder = runFolder;
    this.start = start;
    this.host = host;
    this.putOff = putOff;
  }

  hold(path: string): boolean {
    for (let folder = parentOf(path); folder !== ""; folder = parentOf(folder)) if (this.has(folder)) return true;
    return false;
  }

  private has(folder: string): boolean {
    const stats = this.host.stat(folder);
    if (!stats || !this.isRecent(stats.ctimeMs)) return false;
    if (this.putOff.some(({ path, inode }) => path === folder && inode !== stats.ino)) return true;
    const inodes = this.inodesAtStart();
    if (inodes.has(folder)) return inodes.get(folder) !== stats.ino;
    const wouldBeListed = inodes.size > 0 && !folder.split("/").some((name) => PACKAGE_FOLDERS.has(name));
    // A new entry sets both of a folder's times. A rename sets its ctime only, and changes its parent.
    return (
      wouldBeListed || (stats.ctimeMs !== stats.mtimeMs && this.isRecent(this.host.stat(parentOf(folder))?.ctimeMs))
    );
  }

  private isRecent(timeMs: number = 0): boolean {
    return Math.floor(timeMs) > this.start.startedAtMs;
  }

  private inodesAtStart(): Map<string, number | undefined> {
    if (!this.inodes) {
      const scan = readLinkedCache<Scan>(changesPath(this.runFolder, FOLDERS_FILE), this.start.root);
      this.inodes = new Map(scan?.folders.map((folder, index) => [folder, scan.stamps[2 * index + 1]]));
    }
    return this.inodes;
  }
}
