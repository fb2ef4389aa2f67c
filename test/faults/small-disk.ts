import { closeSync, openSync, rmSync, statfsSync, writeSync } from "node:fs";
import { join } from "node:path";
import { type Options, type User, World } from "../e2e/world.ts";
import { FILES } from "./project.ts";

export const PAGE = 4096;
const IS_ROOT = process.getuid?.() === 0;

/** A tmpfs of 8 MiB, as the test sees it. Its one file of padding leaves as much room as is asked for. */
export class SmallDisk {
  path: string;
  private padding: string;

  constructor(path: string) {
    this.path = path;
    this.padding = join(path, "padding");
  }

  leave(pages: number) {
    this.free();
    const { bavail } = statfsSync(this.path);
    const file = openSync(this.padding, "w");
    writeSync(file, Buffer.alloc(Math.max(0, bavail - pages) * PAGE));
    closeSync(file);
  }

  free() {
    rmSync(this.padding, { force: true });
  }
}

/** A world whose state folder and project each lie on a small disk, in a mount namespace that ends with the test. */
export class CrampedWorld extends World {
  disks!: { state: SmallDisk; project: SmallDisk };
  private holder: number | undefined;

  static async create(user: User) {
    const world = await new CrampedWorld(user, FILES).commitAll();
    const [stateDisk, projectDisk] = ["state-disk", "project-disk"].map((name) => join(world.root, name));
    await world.host(`mkdir ${stateDisk} ${projectDisk}`);
    const options = `size=8m,huge=never,uid=${user.uid},gid=${user.gid},mode=755`;
    const script = `for disk in ${stateDisk} ${projectDisk}; do mount -t tmpfs -o ${options} tmpfs $disk; done
      cp -a ${world.project} ${projectDisk}/app; echo ready; exec cat`;
    const asSelf = IS_ROOT ? [] : ["--map-current-user", "--keep-caps"];
    const holder = await world.spawnAsTester(["unshare", ...asSelf, "--mount", "sh", "-ec", script]).sees("ready");
    world.holder = holder.child.pid;
    const seen = (path: string) => `/proc/${world.holder}/root${path}`;
    world.disks = { state: new SmallDisk(seen(stateDisk)), project: new SmallDisk(seen(projectDisk)) };
    world.env.CORDON_HOME = join(stateDisk, "state");
    world.state = seen(world.env.CORDON_HOME);
    return world;
  }

  override spawn(argv: string[], options: Options = {}) {
    if (!this.holder) return super.spawn(argv, options);
    const { uid, gid } = this.user;
    const as = IS_ROOT ? [`--setuid=${uid}`, `--setgid=${gid}`] : ["--user", "--preserve-credentials"];
    const enter = ["nsenter", `--target=${this.holder}`, "--mount", ...as];
    return this.spawnAsTester([...enter, "env", "-C", join(this.root, "project-disk/app"), ...argv], options);
  }

  private spawnAsTester(argv: string[], options: Options = {}) {
    const { user } = this;
    this.user = { ...user, uid: process.getuid() };
    try {
      return super.spawn(argv, { ...options, cwd: "/" });
    } finally {
      this.user = user;
    }
  }
}
