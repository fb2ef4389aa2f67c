import type { MaskEntry } from "../../../core/tree.ts";

/** One part of a container's root. It has the same path inside as on the host. */
export type RootEntry =
  /** A recursive read-only bind of a file or folder. `path` has no link in it. */
  | { kind: "system"; path: string }
  /**
   * A read-only overlay of a folder, or a bind of one file. Sockets in it lead nowhere, and it is readable even
   * if only its owner may read it. `path` has no link in it.
   */
  | { kind: "view"; path: string; mask: MaskEntry[] }
  | { kind: "symlink"; path: string; target: string }
  /** A generated file, or a stand-in mounted over a file of an earlier entry. */
  | { kind: "file"; path: string; content: Buffer }
  /** An empty folder mounted over one of an earlier entry. */
  | { kind: "empty"; path: string };

export interface HostView {
  /** Parents come before their children. */
  entries: RootEntry[];
  /** PATH inside. */
  path: string;
  /** What the toolchains need to find themselves, such as RUSTUP_HOME. */
  env: Record<string, string>;
}

export interface HostViewOptions {
  project: string;
  /** Absolute paths that the policy asks for. */
  mounts: string[];
}
