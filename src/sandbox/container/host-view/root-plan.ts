import { dirname, join, relative } from "node:path";
import { isWithin } from "../../../core/files.ts";
import type { HostContext } from "../../../core/host-context.ts";
import type { MaskEntry } from "../../../core/tree.ts";
import { Places } from "./places.ts";
import type { Link, Probe, Resolved } from "./probe.ts";
import { findSecrets, type Secret } from "./secrets.ts";
import type { RootEntry } from "./types.ts";

/** The container has folders of its own here, even where the host has links. */
const OWN_FOLDERS = ["/tmp", "/var/tmp", "/run"];

/** Collects what is to be shown, in any order and with overlaps, and turns it into the fewest entries. */
export class RootPlan {
  readonly probe: Probe;
  readonly host: HostContext;
  readonly places: Places;
  readonly env: Record<string, string> = {};
  private readonly mounts = new Map<string, "system" | "view">();
  private readonly generated = new Map<string, RootEntry>();
  private readonly secrets = new Map<string, Secret>();

  constructor(probe: Probe, host: HostContext, project: string) {
    this.probe = probe;
    this.host = host;
    this.places = new Places(probe, host, project);
  }

  /** Resolves a path, unless the way leads through a link that the project controls. */
  locate(path: string): Resolved | undefined {
    const found = this.probe.resolve(path);
    const isSteered = found?.links.some((link) => this.places.inProject(link.path) || this.places.inKernel(link.path));
    return isSteered ? undefined : found;
  }

  isShown(real: string): boolean {
    return this.mountAround(real) !== undefined;
  }

  isSystem(real: string): boolean {
    return this.mounts.get(this.mountAround(real) ?? "") === "system";
  }

  addSystem(real: string): void {
    this.mounts.set(real, "system");
  }

  /** Shows a file or folder without the secrets in it. The caller has judged the path itself. */
  addView(real: string): void {
    if (this.mounts.has(real)) return;
    if (!this.isShown(real)) this.mounts.set(real, "view");
    this.conceal(...findSecrets(this.probe, real));
  }

  /** Shows part of a toolchain, and the links that lead to it, if it exists and may be shown whole. */
  addTool(path: string): boolean {
    const found = this.locate(path);
    if (!found || !(found.stats.isDirectory() || found.stats.isFile())) return false;
    const { places } = this;
    if (places.isOffLimits(found.real) || places.isShared(found.real) || places.inProject(found.real)) return false;
    this.addLinks(found.links);
    this.addView(found.real);
    return true;
  }

  addLinks(links: Link[]): void {
    for (const link of links) this.generated.set(link.path, { kind: "symlink", ...link });
  }

  addFile(path: string, content: Buffer): void {
    this.generated.set(path, { kind: "file", path, content });
  }

  conceal(...secrets: Secret[]): void {
    for (const secret of secrets) this.secrets.set(secret.path, secret);
  }

  /** Takes back the concealment of exactly this path. */
  reveal(real: string): void {
    this.secrets.delete(real);
  }

  entries(): RootEntry[] {
    const secrets = outermost([...this.secrets.values()]);
    const mounts = [...this.mounts].filter(([path]) => this.mountAround(path) === path);
    const entries = [
      ...mounts.flatMap(([path, kind]): RootEntry[] => {
        const inside = secrets.filter((secret) => isWithin(secret.path, path));
        if (kind === "system") return [{ kind, path }, ...inside.map((secret) => this.cover(secret))];
        return inside.some((secret) => secret.path === path) ? [] : [{ kind, path, mask: this.mask(path, inside) }];
      }),
      ...[...this.generated.values()].filter((entry) => this.hasRoomFor(entry.path)),
    ];
    return [...entries, ...this.homeAliases(entries)].sort(byPath);
  }

  /** The outermost mount that holds a path. */
  private mountAround(path: string): string | undefined {
    let found: string | undefined;
    for (let folder = path; folder !== "/"; folder = dirname(folder)) {
      if (this.mounts.has(folder)) found = folder;
    }
    return found;
  }

  private hasRoomFor(path: string): boolean {
    const isInTheWay = [...OWN_FOLDERS, this.host.home].some((folder) => isWithin(folder, path));
    return !isInTheWay && !this.isShown(path) && !this.places.inProject(path);
  }

  /** Where HOME is spelled through a link, the private HOME takes that spelling and leads on to the real one. */
  private homeAliases(entries: RootEntry[]): RootEntry[] {
    const { home } = this.places;
    if (home === this.host.home) return [];
    return entries
      .filter((entry) => isWithin(entry.path, home) && entry.path !== home)
      .map(({ path }) => ({ kind: "symlink", path: join(this.host.home, relative(home, path)), target: path }));
  }

  private cover({ path, standIn }: Secret): RootEntry {
    if (this.probe.stat(path)?.isDirectory()) return { kind: "empty", path };
    return { kind: "file", path, content: standIn ?? Buffer.alloc(0) };
  }

  private mask(root: string, secrets: Secret[]): MaskEntry[] {
    const mask = new Map<string, MaskEntry>();
    for (const secret of secrets) {
      const path = relative(root, secret.path);
      // npm needs its builtin settings to find its prefix. Its other settings files hold nothing that works inside.
      const content = /(^|\/)etc\/npmrc$/.test(secret.path) ? undefined : secret.standIn;
      mask.set(path, content ? { kind: "file", path, mode: 0o644, content } : { kind: "hidden", path });
      for (let folder = dirname(path); folder !== "."; folder = dirname(folder)) {
        mask.set(folder, { kind: "directory", path: folder, mode: 0o755 });
      }
    }
    return [...mask.values()].sort(byPath);
  }
}

/** A prefix sorts before what extends it, so parents come first. */
function byPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : Number(a.path > b.path);
}

function outermost(secrets: Secret[]): Secret[] {
  const paths = new Set(secrets.map((secret) => secret.path));
  return secrets.filter(({ path }) => {
    for (let folder = dirname(path); folder !== "/"; folder = dirname(folder)) {
      if (paths.has(folder)) return false;
    }
    return true;
  });
}
