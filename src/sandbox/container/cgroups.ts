import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { errorCode } from "../../core/errors.ts";
import { isWithin, isWritable, readTextIfPresent } from "../../core/files.ts";

export type CgroupLimit = "memory" | "processes" | "cpus";

/** A cgroup that this process may make children in. */
export interface CgroupParent {
  version: 1 | 2;
  folder: string;
}

export const CONTROLLERS: Record<CgroupLimit, string> = { memory: "memory", processes: "pids", cpus: "cpu" };
const CPU_PERIOD_US = 100_000;
const SHORTEST_CPU_QUOTA_US = 1000;

/** Where each limit can be enforced. `membership` is the text of /proc/self/cgroup. */
export function findCgroupParents(
  wanted: CgroupLimit[],
  membership: string = readTextIfPresent("/proc/self/cgroup") ?? "",
  mount: string = "/sys/fs/cgroup",
): Partial<Record<CgroupLimit, CgroupParent>> {
  const lines = membership.split("\n").flatMap((line) => {
    const [, controllers = "", ...rest] = line.split(":");
    const path = rest.join(":");
    return path.startsWith("/") ? [{ controllers, path }] : [];
  });
  const unifiedPath = lines.find(({ controllers }) => controllers === "")?.path;
  const unified = unifiedPath === undefined ? undefined : unifiedParent(mount, unifiedPath);
  const parents: Partial<Record<CgroupLimit, CgroupParent>> = {};
  for (const limit of wanted) {
    const line = lines.find(({ controllers }) => controllers.split(",").includes(CONTROLLERS[limit]));
    if (line) {
      // In a container, the mount's top is already our own cgroup.
      const top = join(mount, line.controllers);
      const folder = [join(top, line.path), top].find((path) => existsSync(join(path, "tasks")));
      if (folder && isWritable(folder)) parents[limit] = { version: 1, folder };
    } else if (unified?.controllers.includes(CONTROLLERS[limit])) {
      parents[limit] = { version: 2, folder: unified.folder };
    }
  }
  return parents;
}

/** A v2 cgroup with processes cannot give controllers to children, so ours goes under the nearest that does. */
function unifiedParent(mount: string, own: string): { folder: string; controllers: string[] } | undefined {
  if (!existsSync(join(mount, "cgroup.controllers"))) return undefined;
  for (let folder = join(mount, own); isWithin(folder, mount); folder = dirname(folder)) {
    const controllers = readTextIfPresent(join(folder, "cgroup.subtree_control"))?.trim();
    if (controllers && isWritable(folder) && isWritable(join(folder, "cgroup.procs"))) {
      return { folder, controllers: controllers.split(" ") };
    }
  }
  return undefined;
}

/** One limit, in a cgroup of the sandbox's own. Under v2 several share a folder. */
export class Cgroup {
  readonly limit: CgroupLimit;
  readonly version: 1 | 2;
  readonly folder: string;

  constructor(limit: CgroupLimit, parent: CgroupParent, name: string) {
    this.limit = limit;
    this.version = parent.version;
    this.folder = join(parent.folder, name);
  }

  /** The file that a process writes 0 to, to join. Under v1, moving one thread spares a machine-wide lock. */
  get entrance(): string {
    return join(this.folder, this.version === 1 ? "tasks" : "cgroup.procs");
  }

  create(value: number): void {
    mkdirSync(this.folder, { recursive: true });
    for (const [file, text, optional] of this.settings(value)) this.write(file, text, optional);
  }

  /** In the opposite order, since v1 wants the limit with swap to stay the higher one. */
  raise(value: number): void {
    for (const [file, text, optional] of this.settings(value).reverse()) this.write(file, text, optional);
  }

  /** Whether the kernel has killed a process for memory, or refused a new one. */
  hasStruck(): boolean {
    if (this.limit === "cpus") return false;
    const file =
      this.limit === "processes" ? "pids.events" : this.version === 1 ? "memory.oom_control" : "memory.events";
    const counter = this.limit === "processes" ? "max " : "oom_kill ";
    const lines = readFileSync(join(this.folder, file), "utf8").split("\n");
    return lines.some((line) => line.startsWith(counter) && line !== `${counter}0`);
  }

  private settings(value: number): [file: string, text: string, optional?: boolean][] {
    if (this.limit === "processes") return [["pids.max", `${value}`]];
    if (this.limit === "cpus") {
      const quota = Math.max(SHORTEST_CPU_QUOTA_US, Math.round(value * CPU_PERIOD_US));
      return [this.version === 1 ? ["cpu.cfs_quota_us", `${quota}`] : ["cpu.max", `${quota} ${CPU_PERIOD_US}`]];
    }
    // Swap would be a way round the limit. Its files are missing where the kernel does not count it.
    return this.version === 1
      ? [
          ["memory.limit_in_bytes", `${value}`],
          ["memory.memsw.limit_in_bytes", `${value}`, true],
        ]
      : [
          ["memory.max", `${value}`],
          ["memory.swap.max", "0", true],
        ];
  }

  private write(file: string, text: string, optional: boolean = false): void {
    const path = join(this.folder, file);
    if (!optional || existsSync(path)) writeFileSync(path, text);
  }
}

/** False while one of them still holds a process. */
export function removeCgroups(folders: string[]): boolean {
  let allGone = true;
  for (const folder of folders) {
    try {
      rmdirSync(folder);
    } catch (error) {
      if (errorCode(error) === "EBUSY") allGone = false;
    }
  }
  return allGone;
}
