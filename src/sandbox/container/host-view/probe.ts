import {
  closeSync,
  constants,
  type Dirent,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  type Stats,
} from "node:fs";
import { dirname, isAbsolute, join, normalize } from "node:path";
import { hasSettled } from "../../../core/files.ts";

const MAX_LINKS = 40;
const MAX_TEXT_BYTES = 1 << 20;

/** What a plan rests on. */
export interface Seen {
  paths: string[];
  /** For each path, as `ReadStamps` gives them. */
  stamps: number[];
  /** For each path, its mode if nothing else of it mattered, or else 0. */
  modes: number[];
}

export interface Link {
  path: string;
  target: string;
}

export interface Resolved {
  real: string;
  stats: Stats;
  /** The links passed on the way, each at its own real path. */
  links: Link[];
}

export function statIfPresent(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    // What the person cannot reach is not shown either.
    return undefined;
  }
}

/** Whether all is as it was. `stamps` are those of now, and spare a look at each path whose own have not changed. */
export function isUnchanged(seen: Seen, stamps: ArrayLike<number> = []): boolean {
  for (let index = 0; index < seen.paths.length; index++) {
    const changedAt = seen.stamps[2 * index];
    const inode = seen.stamps[2 * index + 1];
    if (stamps[2 * index] === changedAt && stamps[2 * index + 1] === inode) continue;
    const stats = statIfPresent(seen.paths[index] as string);
    const mode = seen.modes[index];
    if (mode ? stats?.mode !== mode : (stats?.ctimeMs ?? 0) !== changedAt || (stats?.ino ?? 0) !== inode) return false;
  }
  return true;
}

/** The start of a file. It follows no link and does not wait, so a FIFO or a huge file cannot stall the start. */
export function readHead(path: string, length: number): Buffer {
  let fd: number | undefined;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    const buffer = Buffer.allocUnsafe(length);
    return buffer.subarray(0, readSync(fd, buffer, 0, length, 0));
  } catch {
    return Buffer.alloc(0);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Looks at the host's files and remembers what it saw, so that a cached plan can be checked cheaply. */
export class Probe {
  private readonly seen = new Map<string, Stats | undefined>();
  private readonly opened = new Set<string>();

  stat(path: string): Stats | undefined {
    if (!this.seen.has(path)) this.seen.set(path, statIfPresent(path));
    return this.seen.get(path);
  }

  has(folder: string, name: string): boolean {
    return this.stat(join(folder, name)) !== undefined;
  }

  /** Sorted by name; empty for anything but a readable folder. */
  list(path: string): Dirent[] {
    if (!this.stat(path)?.isDirectory()) return [];
    this.opened.add(path);
    try {
      return readdirSync(path, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1));
    } catch {
      return [];
    }
  }

  /** Empty for anything but a readable regular file. Cut off after `most` bytes. */
  read(path: string, most: number = MAX_TEXT_BYTES): Buffer {
    const stats = this.stat(path);
    if (!stats?.isFile()) return Buffer.alloc(0);
    this.opened.add(path);
    return readHead(path, Math.min(stats.size, most));
  }

  /** Follows an absolute path as the kernel would. Undefined if it leads nowhere. */
  resolve(path: string): Resolved | undefined {
    const links: Link[] = [];
    const rest = path.split("/");
    let real = "/";
    for (let name = rest.shift(); name !== undefined; name = rest.shift()) {
      const next = join(real, name);
      const stats = next === "/" ? undefined : this.stat(next);
      if (next !== "/" && !stats) return undefined;
      if (!stats?.isSymbolicLink()) {
        real = next;
        continue;
      }
      const target = linkTarget(next);
      if (target === undefined || links.push({ path: next, target }) > MAX_LINKS) return undefined;
      if (isAbsolute(target)) real = "/";
      rest.unshift(...target.split("/"));
    }
    const stats = this.stat(real);
    return stats && { real, stats, links };
  }

  /** The real path, also of something that does not exist yet. */
  realPath(path: string): string {
    const parent = dirname(path);
    return (
      this.resolve(path)?.real ?? normalize(this.realPath(parent) + path.slice(parent.length).replace(/^\/?/, "/"))
    );
  }

  /** A listed folder's own stamp already covers which names it holds. */
  summary(startedAt: number): Seen {
    const summary: Seen = { paths: [], stamps: [], modes: [] };
    for (const [path, stats] of this.seen) {
      const isOpened = this.opened.has(path);
      if (!isOpened && this.opened.has(dirname(path))) continue;
      const mode = stats && !isOpened && !stats.isSymbolicLink() ? stats.mode : 0;
      const changedAt = stats?.ctimeMs ?? 0;
      summary.paths.push(path);
      // A time that could hide another change of mode must never match.
      summary.stamps.push(mode && !hasSettled(changedAt, startedAt) ? -1 : changedAt, stats?.ino ?? 0);
      summary.modes.push(mode);
    }
    return summary;
  }

  /** When the newest of the listed folders and read files last changed. */
  lastChange(): number {
    return [...this.opened].reduce((latest, path) => Math.max(latest, this.seen.get(path)?.ctimeMs ?? 0), 0);
  }
}

function linkTarget(path: string): string | undefined {
  try {
    return readlinkSync(path);
  } catch {
    return undefined;
  }
}
