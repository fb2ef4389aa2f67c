import type { Limits } from "./limits.ts";

/** One destination of an allow or deny list. */
export interface HostRule {
  /** A canonical host, or `*.` and a canonical name for everything below that name. */
  host: string;
  ports: number[] | "any";
  /** Where it came from, as decisions name it: `network.allow[2]`, `--allow npm`. */
  rule: string;
  /** Set for a registry configured outside the project, whose name may lead to a loopback or private address. */
  mayBePrivate?: boolean;
}

export interface PublishedPort {
  hostPort: number;
  port: number;
}

export interface NetworkPolicy {
  /** Presets are already expanded. `localhost` stands for the host's loopback. */
  allow: HostRule[];
  deny: HostRule[];
  /** Canonical name to fixed address. */
  hosts: Record<string, string>;
  publish: PublishedPort[];
  /** The names of the presets in `allow`. */
  presets: string[];
}

/** The patterns that the person gave. The workspace layer adds its defaults. */
export interface WorkspacePolicy {
  readOnly: boolean;
  hide: string[];
  show: string[];
  protect: string[];
}

/** The effective policy: file, profile and flags merged, validated and canonical. */
export interface Policy {
  version: 1;
  profile: "text" | "coding";
  isolation: "container";
  image: "host";
  env: Record<string, string>;
  passEnv: string[];
  /** Absolute paths, shown read-only. */
  mounts: string[];
  limits: Limits;
  workspace: WorkspacePolicy;
  network: NetworkPolicy;
}

/** What a tool needs inside to work as it does outside. It never holds a credential. */
export interface ToolSettings {
  env: Record<string, string>;
  /** Files to create in the private HOME, by relative path. */
  homeFiles: Record<string, string>;
}
